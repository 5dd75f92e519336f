"""The entries of a model, and their calibration data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import repeat, zip_longest
from typing import Any

from qopt.runtime import Error


@dataclass(frozen=True)
class Entry:
    """One of several methods that share weights and state. The fields are as in `qopt.compile`."""

    example_inputs: Any
    calibration: Iterable[Any] | None = None
    dynamic_shapes: Any = None


def are_entries(example_inputs: Any) -> bool:
    given = example_inputs.values() if isinstance(example_inputs, Mapping) else [example_inputs]
    return any(isinstance(entry, Entry) for entry in given)


def find_calibration(example_inputs: Any, calibration: Any) -> Any:
    """That of the entries, which take turns, or else the one that is given."""
    entries = example_inputs if are_entries(example_inputs) else {}
    own = {name: x.calibration for name, x in entries.items() if x.calibration is not None}
    if own and calibration is not None:
        raise Error("give calibration either to each qopt.Entry or to the whole model")
    if not own or list(entries) == ["forward"]:
        return own.get("forward", calibration)
    for name, batches in own.items():
        check_iterable(batches, f"the calibration of '{name}' must be")
    rounds = zip_longest(*(zip(repeat(name), batches) for name, batches in own.items()))
    return (turn for turns in rounds for turn in turns if turn)


def check_iterable(batches: Any, what: str) -> None:
    # Calling iter() would start a DataLoader's workers, and a Dataset only has __getitem__.
    is_iterable = hasattr(batches, "__iter__") or hasattr(batches, "__getitem__")
    if not is_iterable or isinstance(batches, str | bytes):
        raise Error(f"{what} an iterable of typical inputs, each a tuple like example_inputs")
