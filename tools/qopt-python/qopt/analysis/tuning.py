"""Searches for the fastest mix of precisions that keeps a budget of accuracy.

It starts from float and quantizes whole classes of layers, splitting those that break the budget.
Going the other way would see no gain from any one repair while several faults remain.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import torch
from torch.export import ExportedProgram
from tqdm.auto import tqdm

from qopt.analysis.trials import Changes, Place, Trials, get_worst_db, is_quantized
from qopt.compiler.config import Config
from qopt.compiler.stages import Conversion
from qopt.runtime import CompiledModel, Error
from qopt.runtime.arguments import Path

Metric = Callable[[CompiledModel], Any]


@dataclass
class _Unit:
    """The layers that one rule picks."""

    place: Place
    layers: list[dict[str, Any]]
    # The qconfigs that are more precise than the recipe's, from float on.
    steps: list[str | None]

    @property
    def kind(self) -> str:
        return str(max(self.layers, key=lambda layer: layer["macs"])["kind"])


def _find_units(layers: Iterable[dict[str, Any]]) -> list[_Unit]:
    units: dict[Place, _Unit] = {}
    for layer in filter(is_quantized, layers):
        place = Place.of_layer(layer)
        unit = units.setdefault(place, _Unit(place, [], [None]))
        unit.layers.append(layer)
        if layer["kind"] in ("addmm", "linear", "mm") and layer["precision"] in (
            "int8-static",
            "int4-dynamic",
        ):
            unit.steps = [None, "int8-dynamic"]
    return list(units.values())


def _group(units: Iterable[_Unit], get_key: Callable[[_Unit], str]) -> list[list[_Unit]]:
    groups = defaultdict(list)
    for unit in units:
        groups[get_key(unit)].append(unit)
    return list(groups.values())


def _split(units: list[_Unit]) -> list[list[_Unit]]:
    """By the part that they play in their blocks, else in halves."""
    roles = _group(units, lambda unit: re.sub(r"(?<=\.)\d+\b", "", unit.layers[0]["name"]))
    if len(units) == 1:
        return []
    return (
        roles
        if 1 < len(roles) < len(units)
        else [units[: len(units) // 2], units[len(units) // 2 :]]
    )


class _Search:
    def __init__(self, trials: Trials, plain: CompiledModel, score: Metric, floor: float) -> None:
        self._trials, self._score, self._floor = trials, score, floor
        self._units = _find_units(trials.describe_layers(plain))
        self.changes: Changes = {unit.place: None for unit in self._units}
        self.best = trials.compile(self.changes)
        if not (reached := score(self.best)) >= floor:
            raise Error(
                f"the budget cannot be met: it needs {floor:g}, and even float gives {reached:g}"
            )
        between = trials.compile({unit.place: unit.steps[-1] for unit in self._units})
        self._times = [trials.time_layers(model) for model in (self.best, between, plain)]

    def _get_step(self, unit: _Unit) -> int:
        return unit.steps.index(self.changes[unit.place])

    def _estimate_saving(self, units: Sequence[_Unit]) -> float:
        saving = 0.0
        for unit in units:
            step = self._get_step(unit)
            now, then = self._times[step], self._times[2 if step + 1 == len(unit.steps) else 1]
            saving += sum(now[layer["name"]] - then[layer["name"]] for layer in unit.layers)
        return saving

    def _try_to_advance(self, units: Sequence[_Unit]) -> bool:
        changes = dict(self.changes)
        for unit in units:
            del changes[unit.place]
            if (step := self._get_step(unit) + 1) < len(unit.steps):
                changes[unit.place] = unit.steps[step]
        fast = self._trials.compile(changes)
        if is_within := self._score(fast) >= self._floor:
            self.best, self.changes = fast, changes
        return bool(is_within)

    def run(self, max_trials: int) -> None:
        moves = _group(self._units, lambda unit: unit.kind)
        with tqdm(total=max_trials, desc="Tuning", unit="trial", leave=False) as progress:
            for _ in range(max_trials):
                if not moves:
                    break
                moves.sort(key=self._estimate_saving)
                units = moves.pop()
                if not self._try_to_advance(units):
                    moves += _split(units)
                elif rest := [unit for unit in units if unit.place in self.changes]:
                    moves.append(rest)
                progress.set_postfix_str(f"{len(self.changes)} layers held back", refresh=False)
                progress.update()


def _read_number(name: str, value: Any) -> float:
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        value = value.item()
    if not isinstance(value, Real):
        raise Error(f"{name} must be a number, not {value!r}")
    return float(value)


def tune(
    model: torch.nn.Module | ExportedProgram,
    example_inputs: Any = None,
    recipe: Any = "int8-static",
    calibration: Iterable[Any] | None = None,
    dynamic_shapes: Any = None,
    threads: int | None = None,
    *,
    min_sqnr_db: float | None = None,
    data: Iterable[Any] | None = None,
    metric: Metric | None = None,
    max_drop: float | None = None,
    max_trials: int = 48,
    backend: Path = "xnnpack",
    guard: bool = True,
    refine: bool = True,
) -> tuple[CompiledModel, Config]:
    """Finds the fastest mix of `recipe`, "int8-dynamic" and float that keeps a budget.

    Args:
        min_sqnr_db: The budget, as the least SQNR of any output on `data`.
        data: As for `analyze`.
        metric: In place of those two: takes a model and gives its score. Higher is better.
        max_drop: How far the metric may fall below that of the float model.
        max_trials: How many mixes to try at most. The moves that save most time come first.

    The other arguments are those of `compile`.

    Returns:
        The model, and the config with which `compile` gives it again.

    Raises:
        qopt.Error: If not even float keeps the budget.
    """
    if (min_sqnr_db is None) == (metric is None) or (metric is None) != (max_drop is None):
        raise Error("give one budget: either min_sqnr_db, or metric and max_drop")
    if metric is not None and not callable(metric):
        raise Error("metric must be a function that takes a model and gives its score")
    budget = _read_number("the budget", max_drop if min_sqnr_db is None else min_sqnr_db)
    if not isinstance(max_trials, int) or max_trials < 1 or math.isnan(budget):
        raise Error("max_trials must be a whole number above 0, and the budget not NaN")

    def score(fast: CompiledModel) -> float:
        if metric is None:
            return get_worst_db(fast)
        result = _read_number("the metric's result", metric(fast))
        fast.reset()
        return result

    conversion = Conversion.of_flags(guard, refine)
    trials = Trials(
        model,
        example_inputs,
        recipe,
        calibration,
        dynamic_shapes,
        threads,
        data,
        backend,
        conversion,
    )
    floor = budget if metric is None else score(trials.in_float) - budget
    plain = trials.compile({})
    if score(plain) >= floor:
        return plain, trials.make_config({})
    search = _Search(trials, plain, score, floor)
    search.run(max_trials)
    return search.best, trials.make_config(search.changes)
