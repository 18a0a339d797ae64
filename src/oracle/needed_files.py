"""The files to send with an op to a worker on another machine."""

from pathlib import Path

from .errors import OracleError
from .inspection import survey
from .op_file import load_module
from .request import OpRequest


def needed_files(request: OpRequest, against: list[str]) -> list[str] | None:
    """None if the op does not run here, as when only the worker has its libraries."""
    try:
        shapes = request.timed_shapes() + request.range_shapes()[:2]
        scopes = [survey(request, shape).scope for shape in shapes]
        scopes += [load_module(Path(file), {}).__scope__ for file in against]
    except OracleError:
        return None
    return sorted({str(file) for scope in scopes for file in scope.watch.hashes if file.is_file()})
