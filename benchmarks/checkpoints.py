"""Results kept on disk while a run lasts, so that a stopped run can resume."""

import functools
import pickle
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ParamSpec, TypeVar

import joblib

import dicd_cli
from benchmarks import simulations
from dicd_cli.files import write_files

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

FOLDER = Path(__file__).parents[1] / ".benchmarks"

_open: list[Path] = []


@contextmanager
def resuming(*run: object) -> Iterator[None]:
    """What another `run`, or other code, left behind is not used. A finished run leaves nothing."""
    homes = (Path(dicd_cli.__file__).parent, Path(__file__).parent)
    code = [path.read_bytes() for home in homes for path in sorted(home.rglob("*.py"))]
    _open.append(FOLDER / joblib.hash([run, code, simulations.scope]))
    yield
    shutil.rmtree(_open.pop(), ignore_errors=True)


def checkpointed(work: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(work)
    def recall(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        key = work.__module__, work.__name__, arguments, options
        return checkpoint(key, lambda: work(*arguments, **options))

    return recall


def checkpoint(key: object, work: Callable[[], Result]) -> Result:
    if not _open:
        return work()
    path = _open[-1] / joblib.hash(key)
    if not path.exists():
        write_files({path: pickle.dumps(work())})
    return pickle.loads(path.read_bytes())
