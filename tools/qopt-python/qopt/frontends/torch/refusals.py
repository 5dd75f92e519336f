"""Gathers all that cannot be imported, so that one error tells the user."""

import operator
from collections import defaultdict

from torch.fx import Node

from qopt.frontends.torch.origins import describe_place
from qopt.runtime import Error

_MAX_PLACES_SHOWN = 3


class Refusals:
    def __init__(self) -> None:
        self._places: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)

    def add(self, node: Node, error: Exception) -> None:
        """An error without a text says that the op is unknown."""
        is_ours = isinstance(error, Error)
        reason = str(error) if is_ours else f"this form of it is not supported ({error!r})"
        source = node.all_input_nodes[0] if node.target is operator.getitem else node
        self._places[str(source.target), reason][describe_place(node)] = None

    def check(self) -> None:
        unknown, others = [], []
        for (target, reason), places in self._places.items():
            more = len(places) - _MAX_PLACES_SHOWN
            shown = ", ".join(list(places)[:_MAX_PLACES_SHOWN])
            shown += f", and in {more} more" if more > 0 else ""
            if reason:
                others.append(f"cannot import {target} {shown}: {reason}")
            else:
                unknown.append(f"  {target} {shown}")
        heading = ["the model has ops that qopt does not support:"] if unknown else []
        if self._places:
            raise Error("\n".join(heading + unknown + others))
