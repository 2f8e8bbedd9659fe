"""Local worker processes, from joblib's loky: they need no `__main__` guard and never fork."""

import atexit
import gc
import operator
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from multiprocessing import current_process, parent_process, resource_tracker, util
from typing import Any, TypeVar

import cloudpickle
import psutil
from joblib.externals.loky import ProcessPoolExecutor, process_executor

from featurebank.errors import FeaturebankError

T = TypeVar("T")

# A core each: together the workers keep to --jobs, and their sums do not depend on it.
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}
# glibc would hand each image's memory back to the system, and fault it in again for the next.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(16 << 20), "MALLOC_TRIM_THRESHOLD_": str(32 << 20)}
IDLE_SECONDS = 300


class _Snapshot:
    """Arrives as the value was. loky pickles later, in a thread, while the caller may change it."""

    def __init__(self, value: object) -> None:
        self._pickled = cloudpickle.dumps(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self._pickled,)


class Pool:
    """Workers that start with the first call, and again with the first after `stop`."""

    losses = (BrokenExecutor, TimeoutError)
    fails_as_one = True  # loky cannot replace a single worker

    def __init__(self, jobs: int, idle_seconds: float | None = None) -> None:
        self.jobs, self.idle_seconds = jobs, idle_seconds
        self._loky: ProcessPoolExecutor | None = None
        self._size, self._lock = 0, threading.RLock()

    def submit(self, function: Callable[..., T], *args: Any, alone: bool = False) -> Future[T]:
        """A call that is to run alone gets a single worker, which is cheap to replace."""
        size, call = 1 if alone else self.jobs, _Snapshot(partial(function, *args))
        with _holding_ctrl_c(), self._lock:
            if not self._loky or size != self._size:
                self.stop()
                current_process().daemon = False  # a daemon may have none, but these end with it
                self._loky = ProcessPoolExecutor(
                    size,
                    timeout=self.idle_seconds,
                    initializer=partial(_serve, os.getpid()),
                    env=ONE_THREAD | KEEP_MEMORY,
                )
                self._size = size
            try:
                return self._loky.submit(operator.call, call)
            except BrokenExecutor as error:  # as if a worker had died a moment later
                failed: Future[T] = Future()
                failed.set_exception(error)
                return failed

    def stop(self) -> None:
        with _holding_ctrl_c(), self._lock:
            if self._loky:
                # loky would forget the calls that still wait, and then fail on looking them up.
                with (waiting := self._loky._work_ids).mutex:
                    waiting.queue.clear()
                self._loky.shutdown(kill_workers=True)
                self._loky = None


@contextmanager
def _holding_ctrl_c() -> Iterator[None]:
    """Ctrl-C waits for the end of the block. Workers that start meanwhile never receive it."""
    with ExitStack() as undo:
        pressed: list[bool] = []
        undo.callback(lambda: signal.raise_signal(signal.SIGINT) if pressed else None)
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGINT):
            handler = signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
            undo.callback(signal.signal, signal.SIGINT, handler)
        if sys.platform != "win32":
            resource_tracker.ensure_running()  # starting it would lift the mask
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        yield


def kept_pool(jobs: int, with_torch: bool = False, owner: int = 0) -> Pool:
    """Kept between calls: a worker takes seconds to import scikit-learn.

    Work that needs torch has its own, since beside LightGBM or XGBoost it crashes on macOS.
    """
    return _kept(os.getpid()).setdefault((jobs, with_torch, owner), Pool(jobs, IDLE_SECONDS))


@cache
def _kept(process: int) -> dict[tuple[int, bool, int], Pool]:
    """By process, since a fork cannot use its parent's."""
    if parent_process():  # a child of multiprocessing would wait for idle workers as it ends
        util.Finalize(None, drop_pools, exitpriority=100)
    return {}


def drop_pools() -> None:
    while pools := _kept(os.getpid()):
        pools.popitem()[1].stop()
    # These free the queues' locks. Cut short by the exit, they set off a warning of leaks.
    for thread in threading.enumerate():
        if thread.name == "QueueFeederThread" and thread.is_alive():  # the list has unstarted ones
            thread.join(0.5)


def start_in_worker(function: Callable[..., T], *args: object) -> Callable[[], T]:
    """Begin in a process that never loads torch, as this one may. Calling the result waits."""
    # Any such pool will do, and one that has just fitted the head is ready at once.
    pool = kept_pool(next((jobs for jobs, *rest in [*_kept(os.getpid())] if not any(rest)), 1))
    future = pool.submit(function, *args)

    def result() -> T:
        try:
            return future.result()
        except BrokenExecutor:
            pool.stop()
            raise FeaturebankError("A worker process died, perhaps for lack of memory.") from None

    return result


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    atexit.register(gc.freeze)  # a last search for garbage would take half a second
    # loky restarts a worker that has grown by 300 MB, which importing torch does by itself.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
