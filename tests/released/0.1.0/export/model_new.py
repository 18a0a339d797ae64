"""`ModelNew`, for loading by path with nothing installed."""

import hashlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType


def _load_package() -> ModuleType:
    """This folder as a package, under a name that no other export has."""
    if __package__ and hasattr(sys.modules.get(__package__), "refresh"):
        return sys.modules[__package__]
    folder = Path(__file__).resolve().parent
    identity = bytes(folder) + (folder / "manifest.json").read_bytes()
    name = "hawkeye_export_" + hashlib.sha256(identity).hexdigest()[:16]
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, folder / "__init__.py")
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


_package = _load_package()
Model, ModelNew, op, refresh = _package.Model, _package.ModelNew, _package.op, _package.refresh
