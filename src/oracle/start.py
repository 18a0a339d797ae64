"""The script that the worker runs. It imports the package, and leaves no trace on sys.path."""

import os
import sys


class CoreReleaser:
    """An import hook that gives the main thread all its cores back.

    OpenMP binds that thread to the first core as it loads. The rest of PyTorch's import, and all of
    `inspect`, would then share that one core with every other hawkeye on the machine.
    """

    def __init__(self) -> None:
        self._cores = os.sched_getaffinity(0)

    def find_spec(self, *_: object, **__: object) -> None:
        os.sched_setaffinity(0, self._cores)


if __name__ == "__main__":
    # The folder above also holds `model` and `support`, which an op file may mean to import itself.
    sys.path[0] = os.path.dirname(sys.path[0])
    sys.meta_path.insert(0, releaser := CoreReleaser())
    import torch

    if not hasattr(torch, "compile"):
        sys.exit(f"PyTorch {torch.__version__} is too old")
    from oracle.server import main

    sys.meta_path.remove(releaser)
    del sys.path[0]
    main()
