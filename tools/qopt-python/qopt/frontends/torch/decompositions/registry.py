"""The decompositions that take the place of PyTorch's, or that it lacks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from torch.utils._python_dispatch import _disable_current_modes

DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {}

_F = TypeVar("_F", bound=Callable[..., Any])


def decomposes(*targets: Any) -> Callable[[_F], _F]:
    """Registers a function of tensors that takes the op's arguments in order."""

    def register(function: _F) -> _F:
        DECOMPOSITIONS.update(dict.fromkeys(targets, function))
        return function

    return register


@contextmanager
def computing_now(*sizes: Any) -> Iterator[None]:
    """If `sizes` are static, the tensors that are made within have data, and become constants."""
    if all(type(size) is int for size in sizes):
        with _disable_current_modes():
            yield
    else:
        yield
