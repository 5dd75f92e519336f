"""Finds what a module keeps from call to call, and shows it to export as buffers."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self

import numpy as np
import torch
import torch.utils._pytree as pytree

from qopt.frontends.torch.source.model import Answer, Batch, Source, run_aside
from qopt.frontends.torch.source.snapshot import Place, Snapshot, get_geometry, get_storage_id
from qopt.frontends.torch.source.watcher import Watcher, list_tensors
from qopt.runtime import Error

_REMEDY = (
    "keep it in a tensor of a fixed shape that exists before the first call, such as a buffer, "
    "or pass it as an input"
)


@dataclass
class Effects:
    """What the examples do to a module. A round calls each entry once."""

    # Of one round, or of two if the first changes anything. None at all after a `failure`.
    answers: list[Answer] = field(default_factory=list)
    failure: Exception | None = None
    # Why qopt cannot follow the module's state.
    refusal: str = ""
    # The names of all that changes.
    changed: list[str] = field(default_factory=list)
    # The places that get new tensors in each call, and those whose tensors are written to.
    assigned: list[Place] = field(default_factory=list)
    written: list[tuple[Place, torch.Tensor]] = field(default_factory=list)


class _Tally:
    """Stands in for a counter or a log. Any use but to add to it raises an exception."""

    def _add(self, other: Any) -> Self:
        return self._refuse() if torch.is_tensor(other) else self

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError("the value is read")

    def append(self, _: Any) -> None:
        pass

    __add__ = __radd__ = __sub__ = _add
    __bool__ = __eq__ = __ne__ = __hash__ = _refuse
    add = extend = append


def _describe(value: Any) -> Any:
    """Equal for values that one piece of state can take in turn; None if it cannot hold this."""
    leaves, spec = pytree.tree_flatten(value)
    if not all(map(torch.is_tensor, leaves)):
        return None
    return spec, [(leaf.shape, leaf.dtype) for leaf in leaves]


def _list_held(value: Any) -> list[torch.Tensor]:
    return [tensor for _, tensor in Snapshot(value).tensors]


class _Finder:
    def __init__(self, source: Source, examples: Sequence[Batch]) -> None:
        self._source, self._examples, self._watcher = source, examples, Watcher()
        self.effects = Effects()

    def _refuse(self, name: str, what: str) -> None:
        text = f"the model {what} '{name}' from call to call, which qopt cannot follow; {_REMEDY}"
        self.effects.refusal = self.effects.refusal or text

    def _call_all(self) -> list[Answer]:
        return [self._source.call(self._watcher, batch) for batch in self._examples]

    def _list_readers(self, places: list[Place]) -> tuple[set[str], set[int]]:
        """Runs a round. Returns the places that some call reads, and the storages written to."""
        read, written = set[str](), set[int]()
        for batch in self._examples:
            found = {place.name: _list_held(place.get()) for place in places}
            self.effects.answers.append(self._source.call(self._watcher, batch))
            for name, tensors in found.items():
                if not self._watcher.read.isdisjoint(map(get_storage_id, tensors)):
                    read.add(name)
            written |= self._watcher.written
        return read, written

    def run(self) -> Effects:
        effects, watcher = self.effects, self._watcher
        with self._source.session(watcher) as before:
            try:
                effects.answers = self._call_all()
            except Exception as error:
                effects.failure = error
            changes = before.find_changes()
            moved = before.find_moved_tensors()
            kept = []
            if not effects.failure and (changes or moved or watcher.list_written_before()):
                kept = self._call_again(before, changes)
            written = watcher.list_written_before()
        self._find_written(before, written, moved)
        for place, description in kept:
            if description is not None and description == _describe(place.get()):
                effects.assigned.append(place)
            else:
                self._refuse(place.name, "keeps a tensor in")
        return effects

    def _call_again(self, before: Snapshot, changes: list[Place]) -> list[tuple[Place, Any]]:
        """Returns the places whose new tensors matter to the next call, and what those are like."""
        watcher, between = self._watcher, Snapshot(self._source.owner)
        old = {get_storage_id(tensor) for _, tensor in before.tensors if not watcher.is_new(tensor)}
        values = [place.get() for place in changes]
        # Holding them keeps their storages from being used for other tensors.
        stored = list(map(_list_held, values))
        descriptions, from_inputs = list(map(_describe, values)), watcher.from_inputs.copy()
        try:
            read, written = self._list_readers(changes)
            fits = True
        except Exception:  # The example may well have filled a cache.
            read, written, fits = {place.name for place in changes}, watcher.written, False
        again = between.find_changes()
        self.effects.changed = list(dict.fromkeys(place.name for place in changes + again))

        kept, unsettled = [], {place.name for place in again}
        for place, tensors, description in zip(changes, stored, descriptions, strict=True):
            storages = set(map(get_storage_id, tensors))
            new = storages - old
            # A table that the first call computes from weights is no state.
            varies = place.name in unsettled or not fits
            if storages and place.name in read and (varies or new & (from_inputs | written)):
                kept.append((place, description))
        names = {place.name for place, _ in kept}
        self._check_counters([x for x in (again if fits else changes) if x.name not in names])
        return kept

    def _check_counters(self, places: list[Place]) -> None:
        """A number that changes in each call does no harm if nothing depends on it."""
        for place in places:
            value = place.get()
            if isinstance(value, np.ndarray):
                self._refuse(place.name, "changes the array")
            elif isinstance(value, int | float | list | set) and not self.effects.refusal:
                place.set(_Tally())
                try:
                    self._call_all()
                except Exception:
                    self._refuse(place.name, "changes")
                finally:
                    place.set(value)

    def _find_written(
        self,
        before: Snapshot,
        written: list[torch.Tensor],
        moved: list[tuple[Place, torch.Tensor]],
    ) -> None:
        storages = {get_storage_id(tensor) for tensor in (*written, *(x for _, x in moved))}
        held = [pair for pair in before.tensors if get_storage_id(pair[1]) in storages]
        self.effects.written = held
        self.effects.changed += [place.name for place, _ in held]
        known = {get_storage_id(tensor) for _, tensor in held}
        for tensor in (x for x in written if get_storage_id(x) not in known):
            self.effects.refusal = self.effects.refusal or (
                f"the model writes to a tensor of shape {list(tensor.shape)} that none of its "
                "modules holds, such as a global one; make it a buffer, or pass it as an input"
            )


def find_effects(source: Source, examples: Sequence[Batch]) -> Effects:
    for place, tensor in Snapshot(source.owner).tensors:
        if torch.nn.parameter.is_lazy(tensor):
            raise Error(f"'{place.name}' is lazy, and has no values yet; call the model once first")
    return run_aside(_Finder(source, examples).run)


class _DataIsAView(torch.overrides.TorchFunctionMode):
    """Export loses track of `tensor.data`, but not of `tensor.detach()`."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__self__", None) is not torch.Tensor.data:
            return func(*args, **(kwargs or {}))
        return args[0].detach() if len(args) == 1 else args[0].detach().copy_(args[1])


class _Exposure:
    """While export traces, each place holds its stand-in for a buffer."""

    def __init__(self, model: torch.nn.Module, snapshot: Snapshot, effects: Effects) -> None:
        self._model = model

        def is_registered(place: Place) -> bool:
            return id(place.holder) in snapshot.registries

        homes = {get_geometry(x): place for place, x in effects.written if is_registered(place)}
        self._aliases = []
        for place, tensor in effects.written:
            if not is_registered(place):
                if get_geometry(tensor) not in homes:
                    homes[get_geometry(tensor)] = self._register(place, tensor)
                self._aliases.append((place, tensor, homes[get_geometry(tensor)]))
        # Export follows an assignment to a buffer only in the outermost module.
        self._assigned = [
            (place, [place] if is_registered(place) else self._register_all(place))
            for place in effects.assigned
        ]
        self._buffers: list[list[torch.Tensor]] = []

    def _register_all(self, place: Place) -> list[Place]:
        return [self._register(place, tensor.clone()) for tensor in list_tensors(place.get())]

    def _register(self, place: Place, tensor: torch.Tensor) -> Place:
        name = re.sub(r"\W+", "_", place.name).strip("_") + "_state"
        while hasattr(self._model, name):
            name += "_"
        self._model.register_buffer(name, tensor.detach(), persistent=False)
        return Place(self._model._buffers, name, place.name)

    def before_call(self, *_: Any) -> None:
        def replace(value: Any, old: torch.Tensor, new: torch.Tensor) -> Any:
            return pytree.tree_map(lambda leaf: new if leaf is old else leaf, value)

        for place, tensor, home in self._aliases:
            place.set(replace(place.get(), tensor, home.get()))
        # The model may return the old value, which the new one must not overwrite.
        self._buffers = [[home.get() for home in homes] for _, homes in self._assigned]
        for (place, _homes), buffers in zip(self._assigned, self._buffers, strict=True):
            place.set(pytree.tree_structure(place.get()).unflatten([x.clone() for x in buffers]))

    def after_call(self, *_: Any) -> None:
        for (place, homes), buffers in zip(self._assigned, self._buffers, strict=True):
            for home, buffer, latest in zip(homes, buffers, list_tensors(place.get()), strict=True):
                home.set(buffer.copy_(latest))


@contextmanager
def exposing_state(
    model: torch.nn.Module, effects: Effects
) -> Iterator[Callable[[torch.nn.Module], AbstractContextManager[None]]]:
    """For export, which would else freeze such state, or change the user's own tensors.

    It gives the context in which to export each entry.
    """
    first = Snapshot(model)

    @contextmanager
    def tracing(entry: torch.nn.Module) -> Iterator[None]:
        with ExitStack() as stack:
            # Export also leaves behind the fake tensors that `forward` stores.
            stack.callback((Snapshot(model) if exposure else first).restore)
            if exposure:
                stack.enter_context(
                    entry.register_forward_pre_hook(exposure.before_call, prepend=True)
                )
                stack.enter_context(entry.register_forward_hook(exposure.after_call))
            stack.enter_context(_DataIsAView())
            yield

    try:
        exposure = _Exposure(model, first, effects) if effects.written or effects.assigned else None
        yield tracing
    finally:
        first.restore()
