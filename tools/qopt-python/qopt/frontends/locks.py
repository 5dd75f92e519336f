"""Lets several threads compile, and the process fork meanwhile."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_locks: "weakref.WeakSet[Any]" = weakref.WeakSet()
# A thread that holds this takes none of the others.
_torch_lock = threading.RLock()
_held = threading.local()


def make_lock() -> Any:
    """A reentrant one, for which a fork waits."""
    _locks.add(lock := threading.RLock())
    return lock


@contextmanager
def using_torch() -> Iterator[None]:
    """Tracing patches PyTorch and the model for all threads, so they take turns with both."""
    with _torch_lock:
        yield


def _take_locks() -> None:
    """A forked child would else inherit locks that nobody releases."""
    _held.locks = [*sorted(_locks, key=id), _torch_lock]
    for lock in _held.locks:
        lock.acquire()


def _release_locks() -> None:
    while _held.locks:
        _held.locks.pop().release()


os.register_at_fork(
    before=_take_locks, after_in_parent=_release_locks, after_in_child=_release_locks
)
