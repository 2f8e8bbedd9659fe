"""Ctrl-C ends a command with one line, whatever it was doing."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# An import or a finaliser can swallow the exception. Tidying up takes less time than this.
_REPEAT_SECONDS = 3


class Interrupted(BaseException):
    """In place of KeyboardInterrupt, which click and some libraries take for their own."""


@contextmanager
def ending_at_ctrl_c() -> Iterator[None]:
    pressed = False

    def interrupt(*_: object) -> None:
        nonlocal pressed
        if not pressed:
            pressed = True
            # What breaks on the way out, in a finaliser or another thread, is of no interest.
            sys.unraisablehook, threading.excepthook = (lambda _: None), (lambda _: None)
            _thread.start_new_thread(_insist, ())  # `threading` has locks, which we may hold
        raise Interrupted

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # as it is for a background job
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except BaseException:  # a library may have turned it into an error of its own
        if not pressed:
            raise
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # only Python's own exit is left
    if pressed:
        print("Interrupted. Run the same command again to resume.", file=sys.stderr)
        if processes := sys.modules.get("featurebank.compute.processes"):
            processes.drop_pools()  # or Python would wait for their work
        sys.exit(130)


def _insist() -> None:
    while True:
        time.sleep(_REPEAT_SECONDS)
        _thread.interrupt_main()
