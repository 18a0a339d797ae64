"""The script that the worker runs. It imports the package, and leaves no trace on sys.path."""

import os
import sys

if __name__ == "__main__":
    # The folder above also holds `model` and `support`, which an op file may mean to import itself.
    sys.path[0] = os.path.dirname(sys.path[0])
    import torch

    if not hasattr(torch, "compile"):
        sys.exit(f"PyTorch {torch.__version__} is too old")
    from oracle.server import main

    del sys.path[0]
    main()
