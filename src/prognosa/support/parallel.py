"""The one parallel map: folds, trials and images all go through it."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from time import perf_counter
from typing import Any, TypeVar

from prognosa.support.errors import InputError, require
from prognosa.support.notes import Note, option
from prognosa.support.progress import track
from prognosa.support.threads import limited_threads, one_thread

Item = TypeVar("Item")
Result = TypeVar("Result")

# Starting worker processes takes about a second, so shorter jobs finish sooner without them.
WORTH_PROCESSES_SECONDS = 3.0
CONNECT_SECONDS = 5

log = logging.getLogger(__name__)
_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)
_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def workers(jobs: int | None = None, cluster: str | None = None) -> Iterator[None]:
    """Inside the block, spread folds, trials and images over workers. The results are the same.

    With neither argument, work moves to one process a core once it proves long enough to repay starting them.

    Parameters
    ----------
    jobs
        Local workers. It also limits the threads of whatever runs in this process, so 1 means one core.
    cluster
        A Dask scheduler's address. Needs the `cluster` extra.

    Examples
    --------
    >>> import prognosa
    >>> cohort = prognosa.simulate(200).cohort.only("clinical")
    >>> with prognosa.workers(1):
    ...     len(prognosa.evaluate(cohort, folds=2).predictions)
    200
    """
    client = None if cluster is None else _connect(cluster)
    try:
        with _chosen(jobs, client), nullcontext() if jobs is None else limited_threads(jobs):
            yield
    finally:
        if client is not None:
            client.close()


@contextmanager
def _chosen(jobs: int | None, client: Any) -> Iterator[None]:
    jobs_token, client_token = _jobs.set(jobs), _client.set(client)
    try:
        yield
    finally:
        _jobs.reset(jobs_token)
        _client.reset(client_token)


def current_workers() -> Callable[[], AbstractContextManager[None]]:
    """A way back into the present `workers` block, for work that is put off. A later block wins."""
    jobs, client = _jobs.get(), _client.get()
    return partial(_unless_chosen, jobs, client and client.scheduler.address)


def _unless_chosen(jobs: int | None, cluster: str | None) -> AbstractContextManager[None]:
    return workers(jobs, cluster) if _jobs.get() is None and _client.get() is None else nullcontext()


def parallel_map(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    description: str,
    slow: bool = False,
    large: bool = False,
) -> Iterator[Result]:
    """Yield `work(item)` for each item, in order, as the results arrive.

    `work` may run in another process: bind its shared inputs with `functools.partial`, and let it
    change nothing outside its result. `slow` says that one item alone repays starting the workers.
    `large` items need much memory, so unless workers were asked for they run in turn, on every thread.
    """
    client = _client.get()
    if client is not None:
        results = _on_cluster(client, work, items)
    elif len(items) == 1:
        return map(work, items)  # A bar of one step says nothing, and would hide the item's own.
    else:
        results = map(work, items) if large and _jobs.get() is None else _locally(work, items, slow)
    return track(results, description, total=len(items))


def _run_alone(work: Callable[[Item], Result], item: Item) -> Result:
    """One item, one core: the result is then the same wherever it runs."""
    with _chosen(1, None), one_thread():
        return work(item)


def _locally(work: Callable[[Item], Result], items: Sequence[Item], slow: bool) -> Iterator[Result]:
    jobs, done = _jobs.get(), 0
    spread = slow or jobs is not None
    while done < len(items) and not (spread and len(items) - done > 1 and (jobs or _cores()) > 1):
        started = perf_counter()
        result = _run_alone(work, items[done])
        done += 1
        # The first item also pays for imports, so it counts for less.
        remaining_seconds = (perf_counter() - started) * (len(items) - done) / (3 if done == 1 else 1)
        spread = spread or remaining_seconds > WORTH_PROCESSES_SECONDS
        yield result
    if done < len(items):
        import joblib

        with joblib.parallel_config("loky", inner_max_num_threads=1):
            pool = joblib.Parallel(min(jobs or _cores(), len(items)), return_as="generator", mmap_mode="c")
        yield from pool(joblib.delayed(_run_alone)(work, item) for item in items[done:])


def _cores() -> int:
    import joblib

    return int(joblib.cpu_count())


def _connect(address: str) -> Any:
    distributed = require("distributed", extra="cluster")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            Note(
                f"No Dask scheduler answers at {address}. Run `dask scheduler`, or leave out ",
                option("cluster"),
                ".",
            )
        ) from error
    if not client.nthreads():
        log.warning("The scheduler at %s has no workers yet. Waiting for `dask worker %s`.", address, address)
    return client


def _on_cluster(client: Any, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    import warnings

    import dask

    # The inputs travel in the task graph, so the scheduler can send them again if a worker dies.
    shared = dask.delayed(partial(_run_alone, work), traverse=False)
    tasks = [dask.delayed(_call)(shared, dask.delayed(_Opaque(item))) for item in items]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        futures = client.compute(tasks)
    for future in futures:
        yield future.result()


class _Opaque:
    """Dask would otherwise take tuples and dataclasses apart, looking for tasks."""

    def __init__(self, item: Any) -> None:
        self.item = item


def _call(work: Callable[[Any], Result], wrapped: _Opaque) -> Result:
    return work(wrapped.item)
