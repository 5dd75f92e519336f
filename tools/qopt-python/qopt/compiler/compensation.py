"""Rounds 4-bit weights so that their errors cancel on inputs like those of calibration.

The method is GPTQ (Frantar et al., 2022). Its result lies on a grid of 4 bits, which
`--quant-convert` finds and keeps.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from tqdm.auto import tqdm

from qopt._native import Graph

_LEAST, _GREATEST = -8, 7
# How many steps the greatest magnitude of a group may take.
_REACHES = (6.5, 7, 7.3, 7.6, 8, 8.4, 8.8, 9.4)
_COLUMNS_AT_A_TIME = 32
# The Gram matrix of so many inputs takes 4 GB. A wider layer is rounded to the nearest.
_MAX_WIDTH = 2**15


def _search_scales(groups: Tensor, importance: Tensor) -> Tensor:
    greatest = groups.abs().amax(-1, keepdim=True).clamp_min(1e-30)
    best, least = greatest, torch.full_like(greatest, torch.inf)
    for reach in _REACHES:
        scales = (greatest / reach).bfloat16().float()
        errors = (groups / scales).round_().clamp_(_LEAST, _GREATEST).mul_(scales).sub_(groups)
        error = errors.div_(greatest).square_().mul_(importance).sum(-1, keepdim=True)
        best, least = scales.where(error < least, best), error.minimum(least)
    return best


def _compensate(weight: Tensor, gram: Tensor, count: int, group_size: int) -> Tensor:
    """`gram` sums the outer products of `count` inputs."""
    width = len(gram)
    powers = gram.diagonal() / gram.diagonal().mean()
    # Few inputs show correlations by chance, so only the share above that level counts.
    norms = gram.diagonal().sqrt().clamp_min(1e-18)
    found = (gram / norms / norms[:, None]).fill_diagonal_(0).square_().sum()
    hessian = gram / gram.diagonal().mean() * (1 - width * (width - 1) / count / found).clamp_min(0)
    hessian.diagonal().copy_(powers * 1.01 + 0.01 * powers.median() + 1e-6)
    scales = _search_scales(
        weight.unflatten(1, (-1, group_size)), hessian.diagonal().view(-1, group_size)
    )

    # The inputs that matter most go first, while many others can still make up for them.
    order = powers.argsort(descending=True, stable=True)
    lower = torch.linalg.cholesky(hessian[order.flip(0)][:, order.flip(0)].double()).float()
    spread = torch.linalg.solve_triangular(lower.flip(0, 1), torch.eye(width), upper=True)
    spread /= spread.diagonal()[:, None].clone()
    columns, steps = weight.T[order].contiguous(), scales[..., 0].T.contiguous().numpy()
    for first in range(0, width, _COLUMNS_AT_A_TIME):
        end = min(first + _COLUMNS_AT_A_TIME, width)
        block, shares = columns[first:end].numpy(), spread[first:end, first:end].numpy()
        errors = np.zeros_like(block)
        for i, column in enumerate(order[first:end].tolist()):
            wanted, step = block[i] - shares[:i, i] @ errors[:i], steps[column // group_size]
            block[i] = np.rint(wanted / step).clip(_LEAST, _GREATEST) * step
            errors[i] = wanted - block[i]
        columns[end:].addmm_(spread[first:end, end:].T, torch.from_numpy(errors), alpha=-1)
    return columns[order.argsort()].T


def _find_layers(graph: Graph) -> list[dict[str, Any]]:
    return [layer for layer in json.loads(graph.layers_json()) if layer["group_size"]]


class Compensation:
    """Gathers what the 4-bit layers of a prepared graph read, in memory that does not grow."""

    def __init__(self, graph: Graph) -> None:
        siblings = defaultdict(list)
        self._entries: dict[str, str] = {}
        for layer in _find_layers(graph):
            name = layer["name"]
            siblings[tuple(layer["inputs"]) or name, layer["group_size"]].append(name)
            self._entries[name] = layer["entry"]
        self._siblings = {names[0]: (names, size) for (_, size), names in siblings.items()}
        self._grams: dict[str, tuple[Tensor, int]] = {}
        self._weights: dict[str, NDArray[Any]] = {}

    def list_layers(self, entry: str | None = None) -> list[str]:
        """Those whose inputs `observe` takes, by default of all entries."""
        return [name for name in self._siblings if entry in (None, self._entries[name])]

    def observe(self, layers: Sequence[str], inputs: Sequence[NDArray[Any]]) -> None:
        self._weights.clear()
        for name, array in zip(layers, inputs, strict=True):
            if array.shape[-1] > _MAX_WIDTH:
                continue
            rows = torch.from_numpy(array).reshape(-1, array.shape[-1])
            gram, count = self._grams.get(name) or (torch.zeros(2 * rows.shape[1:]), 0)
            self._grams[name] = gram.addmm_(rows.T, rows), count + len(rows)

    def apply(self, graph: Graph) -> None:
        """`graph` is of the same model, and may have fewer layers in 4 bits."""
        if not self._grams:
            return
        wanted = {layer["name"] for layer in _find_layers(graph)}
        missing = [
            key
            for key, (names, _) in self._siblings.items()
            if key in self._grams and wanted & {*names} - {*self._weights}
        ]
        for key in tqdm(missing, desc="Rounding", unit="layer", leave=False, delay=1):
            (names, group_size), (gram, count) = self._siblings[key], self._grams[key]
            weights = [torch.from_numpy(graph.get_weight(name).copy()) for name in names]
            rows = torch.cat(weights)
            # Converting names a weight that is not finite.
            if gram.isfinite().all() and gram.any() and rows.isfinite().all():
                rows = _compensate(rows, gram, count, group_size)
            for name, part in zip(names, rows.split(list(map(len, weights))), strict=True):
                self._weights[name] = part.contiguous().numpy()
        for name, weight in self._weights.items():
            if name in wanted:
                graph.set_weight(name, weight)
