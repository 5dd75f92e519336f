"""The graph that the entries of a model are imported into, and what they share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from qopt._native import Graph, GraphBuilder
from qopt.frontends.torch.converters.builder import add_constant
from qopt.frontends.torch.sizes import Symbols
from qopt.frontends.torch.source.snapshot import get_geometry
from qopt.frontends.torch.values import Value


class Target:
    """With `borrows`, the weights are not copied, and must not change while the graph lives."""

    def __init__(self, borrows: bool = False, state: Sequence[str] = ()) -> None:
        self.graph = Graph()
        self.builder = GraphBuilder(self.graph)
        # The names of the tensors that some entry writes to.
        self.state = frozenset(state)
        self._borrows = borrows
        self._conditions: dict[Symbols, list[Any]] = {}
        self._fingerprints: list[str] = []
        # Holding a tensor keeps its storage from being used for another.
        self._constants: dict[tuple[Any, ...], tuple[torch.Tensor, Value]] = {}

    def count_symbols(self) -> int:
        return sum(len(symbols.declarations) for symbols in self._conditions)

    def declare(self, symbols: Symbols, guards: Sequence[Any] = ()) -> None:
        """Adds or replaces the symbols of one entry, and what its calls must meet."""
        self._conditions[symbols] = symbols.list_conditions(guards) if symbols.declarations else []
        if self.count_symbols():
            self.builder.set_symbols([x for some in self._conditions for x in some.declarations])
            self.builder.set_conditions([x for some in self._conditions.values() for x in some])

    def add_fingerprint(self, fingerprint: str) -> None:
        self._fingerprints.append(fingerprint)
        self.builder.set_source("+".join(self._fingerprints))

    def add_constant(self, tensor: torch.Tensor, name: str) -> Value:
        """Its data is stored once, however many entries and regions read it."""
        key = *get_geometry(tensor), tensor.is_neg()
        if key in self._constants:
            first = self._constants[key][1]
            return replace(first, id=self.builder.copy_constant(first.id))
        value = add_constant(self.builder, tensor, name, self._borrows)
        self._constants[key] = tensor, value
        return value
