"""Faults that end a request, with the exit status that the command gives for them."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from .watch import is_users


class OracleError(Exception):
    exit_code = 2


class BadInput(OracleError):
    exit_code = 2


class MachineLacks(OracleError):
    exit_code = 3


def is_out_of_memory(error: BaseException) -> bool:
    refused = isinstance(error, RuntimeError) and "can't allocate memory" in str(error)
    return refused or isinstance(error, MemoryError | torch.cuda.OutOfMemoryError)


def summarize(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {' '.join(lines[:3])[:600]}".removesuffix(": ")


def _locate(error: BaseException, file: Path) -> str:
    """The deepest line in a file of the user's."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [
        frame
        for frame in frames
        if Path(frame.filename).is_file() and is_users(Path(frame.filename), file.parent)
    ]
    return f"{own[-1].filename}:{own[-1].lineno}" if own else str(file)


@contextmanager
def users_code(file: Path, doing: str) -> Iterator[None]:
    """Reports what goes wrong in the block with its file, line and exception."""
    try:
        yield
    except OracleError:
        raise
    except (Exception, SystemExit) as error:
        if is_out_of_memory(error):
            raise MachineLacks(
                f"{file}: out of memory while {doing}. Shrink the op with --set NAME=VALUE "
                "(`hawkeye inspect` lists the names), or free the device."
            ) from error
        advice = ""
        if isinstance(error, ModuleNotFoundError):
            advice = " Install it, or name a Python that has it with --python."
        elif isinstance(error, FileNotFoundError):
            advice = " Put the file beside the op, or correct its path."
        raise BadInput(
            f"{_locate(error, file)}: {summarize(error)} (while {doing}).{advice}"
        ) from error
