"""What an object keeps between calls, and leaves behind when it is copied or pickled."""

from threading import Lock
from typing import Any


class Loaded(dict[Any, Any]):
    def __init__(self) -> None:
        self.lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Loaded, ()
