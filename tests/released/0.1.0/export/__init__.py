"""A kernel exported by hawkeye. `ModelNew` takes the place of the op's `Model`; see README.md."""

from ._runtime.module import Model, ModelNew, op, refresh, run

__all__ = ["Model", "ModelNew", "op", "refresh", "run"]
