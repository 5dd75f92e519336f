"""A repair with a budget of the user's own."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from qopt._native import Executable
from qopt.analysis.study import Study
from qopt.compiler.config import Config
from qopt.compiler.conversion import Conversion, Goal, make_model, repair
from qopt.frontends.source import Model
from qopt.runtime import CompiledModel, Error, Report
from qopt.runtime.arguments import Path, read_number

Metric = Callable[[CompiledModel], Any]


def _make_loss(study: Study, metric: Metric) -> Callable[[Executable], float]:
    """How far a model's metric lies below that of the float model."""

    def score(executable: Executable) -> float:
        result = metric(CompiledModel(executable, study.signatures, Report("a trial", "{}")))
        executable.reset()
        # A ruined model may well score NaN.
        number = read_number("the metric's result", result, allows_nan=True)
        return -math.inf if math.isnan(number) else number

    best = score(study.in_float)
    return lambda executable: min(best - score(executable), 1e30)


def tune(
    model: Model,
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
        min_sqnr_db: The budget, as the least score of any output on `data`. The search fits
            half of that at most, and the rest checks its result.
        data: As for `analyze`.
        metric: In place of those two: takes a model and gives its score. Higher is better.
        max_drop: How far the metric may fall below that of the float model.
        max_trials: About how many mixes to try at most.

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
    budget = read_number("the budget", max_drop if min_sqnr_db is None else min_sqnr_db)
    if not isinstance(max_trials, int) or not 1 <= max_trials < 2**31:
        raise Error("max_trials must be a whole number above 0")

    study = Study(
        model,
        example_inputs,
        recipe,
        calibration,
        dynamic_shapes,
        threads,
        data,
        backend,
        Conversion.of_flags(guard, refine),
    )
    goal = Goal(budget) if metric is None else Goal(None, _make_loss(study, metric), budget)
    outcome = repair(
        study.trials, study.judge, goal._replace(overrides_rules=True, max_trials=max_trials)
    )
    if not outcome.meets_goal:
        raise Error(f"the budget cannot be met: even float does not keep {budget:g}")
    return make_model(outcome, study.signatures), Config()._adopt(outcome.config)
