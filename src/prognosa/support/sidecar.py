"""A second process that imports a slow library while this one works, then runs one batch of jobs with it.

Workers of the parallel map would each pay for the import after they were needed.
"""

import gc
import os
import pickle
import pkgutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from operator import call
from typing import TypeVar

from prognosa.support.threads import VARIABLES

Result = TypeVar("Result")

MOST_FORKS = 4
_waiting: ContextVar[subprocess.Popen[bytes] | None] = ContextVar("sidecar", default=None)


@contextmanager
def sidecar(warm_up: str, jobs: int | None = None) -> Iterator[None]:
    """Start a process on the function `warm_up`, given as module:name, unless there is only one core."""
    cores = jobs or (len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()) or 1
    if cores < 2:
        yield
        return
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, warm_up, str(min(cores, MOST_FORKS))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | dict.fromkeys(VARIABLES, "1"),
    ) as process:
        token = _waiting.set(process)
        try:
            yield
        finally:
            _waiting.reset(token)
            # Once it has jobs, it is left to end its own forks.
            if process.stdin and not process.stdin.closed:
                process.kill()


def hand_over(jobs: Sequence[Callable[[], Result]]) -> Callable[[], list[Result]]:
    """Returns a function that waits for the results, or runs the jobs if no sidecar gives them."""
    process = _waiting.get()
    _waiting.set(None)
    if process and process.stdin:
        with suppress(OSError), process.stdin:
            pickle.dump(jobs, process.stdin)

    def results() -> list[Result]:
        if process and process.stdout:
            with suppress(EOFError, pickle.UnpicklingError):
                return list(pickle.load(process.stdout))
        return list(map(call, jobs))

    return results


def _serve(warm_up: str, forks: int) -> None:
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    gc.disable()
    pkgutil.resolve_name(warm_up)()
    jobs = pickle.load(sys.stdin.buffer)
    # A fork inherits the imports, but is safe only on Linux.
    if sys.platform == "linux":
        with ProcessPoolExecutor(forks, get_context("fork")) as pool:
            results = list(pool.map(call, jobs))
    else:
        results = list(map(call, jobs))
    sys.stdout.buffer.write(pickle.dumps(results))
    sys.stdout.flush()
    os._exit(0)  # The command is waiting, and nothing here needs tidying.


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]))
