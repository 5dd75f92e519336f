"""Makes the entries of a model its methods."""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from qopt.runtime._native import Error
from qopt.runtime.signature import Labelled, Signature


class Entries:
    """A subclass says how to run an entry, which it gets by its number."""

    def __init__(self, signatures: Mapping[str, Signature]) -> None:
        self._signatures = list(signatures.values())
        self._numbers = {name: number for number, name in enumerate(signatures)}

    @property
    def entries(self) -> list[str]:
        """The names of the methods that were compiled."""
        return list(self._numbers)

    def _name_signatures(self) -> dict[str, Signature]:
        return dict(zip(self._numbers, self._signatures, strict=True))

    def _call(self, entry: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def _find_entry(self, name: Any = None) -> int:
        """By default `forward`, or the only one."""
        if name is None and len(self._numbers) == 1:
            return 0
        if (wanted := "forward" if name is None else name) not in self.entries:
            raise Error(f"the model has no entry {wanted!r}, only {', '.join(self._numbers)}")
        return self._numbers[wanted]

    def _accept(self, batch: Any) -> tuple[list[NDArray[Any]], int]:
        """The flat inputs and the entry. Unless that is `forward` alone, a batch names it."""
        entry = 0
        if self.entries != ["forward"]:
            if not (isinstance(batch, tuple | list) and len(batch) == 2 and type(batch[0]) is str):
                raise Error(f"a batch must name its entry, as in ({self.entries[0]!r}, (x,))")
            entry, batch = self._find_entry(batch[0]), batch[1]
        signature = self._signatures[entry]
        return signature.accept(*signature.unpack(Labelled(batch))), entry

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(self._find_entry(), args, kwargs)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        entry = vars(self).get("_numbers", {}).get(name)
        if entry is None:
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        return lambda *args, **kwargs: self._call(entry, args, kwargs)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._numbers]
