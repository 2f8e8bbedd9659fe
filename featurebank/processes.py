"""Local worker processes, from joblib's loky: they need no `__main__` guard and never fork."""

import os
import signal
import sys
import threading
import time

from joblib.externals.loky import ProcessPoolExecutor, process_executor

# A core each: together the workers keep to --jobs, and their sums do not depend on it.
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}


def new_pool(jobs: int, idle_seconds: float | None = None) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(
        jobs, timeout=idle_seconds, initializer=_serve, initargs=(os.getpid(),), env=ONE_THREAD
    )


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # loky restarts a worker that has grown by 300 MB, which importing torch does by itself.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
