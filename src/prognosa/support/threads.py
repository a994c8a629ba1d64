"""Holding the numerical libraries to a number of threads, whether or not they are loaded yet."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Literal

# Each library reads one of these as it loads. PyTorch and Arrow follow OpenMP's.
VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)
# Those whose threads threadpoolctl does not reach: how to get their number, and to set it.
OWN_POOLS = {"torch": ("get_num_threads", "set_num_threads"), "pyarrow": ("cpu_count", "set_cpu_count")}


def _limit_later(most: int) -> None:
    """For libraries that load from now on. A lower limit that the user has set stays."""
    for name in VARIABLES:
        stated = os.environ.get(name, "")
        os.environ[name] = stated if stated.isdecimal() and 0 < int(stated) < most else str(most)


def _restore(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def limited_threads(most: int) -> Iterator[None]:
    from threadpoolctl import ThreadpoolController

    variables = {name: os.environ.get(name) for name in VARIABLES}
    stated = variables["OMP_NUM_THREADS"] or ""
    usual = int(stated) if stated.isdecimal() and int(stated) else os.cpu_count() or 1
    own = {
        name: getattr(sys.modules[name], get)() for name, (get, _) in OWN_POOLS.items() if name in sys.modules
    }
    pools = {pool.filepath: pool.num_threads for pool in ThreadpoolController().lib_controllers}

    def hold(limit: int) -> None:
        """What loaded inside the block is given the threads that it would have taken outside."""
        for name, (_, put) in OWN_POOLS.items():
            if name in sys.modules:
                getattr(sys.modules[name], put)(min(own.get(name, usual), limit))
        for pool in ThreadpoolController().lib_controllers:
            pool.set_num_threads(min(pools.get(pool.filepath) or usual, limit))

    hold(most)
    _limit_later(most)
    try:
        yield
    finally:
        _restore(variables)
        hold(sys.maxsize)


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> Any:
    """Finding the libraries takes milliseconds, and only an import can bring a new one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_thread(only: Literal["blas"] | None = None) -> Iterator[None]:
    """Keep BLAS and OpenMP to one thread, or `only` the first.

    Our matrices are too narrow to gain from BLAS's threads, which wait for each other: beside one busy
    program, they make a fit several times slower.
    """
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be limited)

    with _thread_pools(len(sys.modules)).limit(limits=1, user_api=only):
        yield
