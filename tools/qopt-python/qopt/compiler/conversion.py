"""Converts a calibrated model, measures the result, and repairs it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

from tqdm.auto import tqdm

from qopt._native import Executable, Graph, Judge, Outcome, PartitionOptions, Samples, Trials
from qopt.compiler.config import read_recipe
from qopt.compiler.prepared import PreparedModel, Statistics
from qopt.runtime import CompiledModel, Report
from qopt.runtime.arguments import read_flag
from qopt.runtime.signature import Signature

# The defaults of `scope` and the options beside it.
PARTITION_ALL = PartitionOptions()


class Goal(NamedTuple):
    """What a model must reach. `qopt::Goal` describes the fields."""

    min_db: float | None = None
    measure_loss: Callable[[Executable], float] | None = None
    max_loss: float = 0
    overrides_rules: bool = False
    max_trials: int | None = None


class Conversion(NamedTuple):
    """The options of converting and partitioning."""

    partition: PartitionOptions = PARTITION_ALL
    guard: bool = True
    refine: bool = True

    @classmethod
    def of_flags(cls, guard: Any, refine: Any, partition: PartitionOptions = PARTITION_ALL) -> Self:
        return cls(partition, read_flag("guard", guard), read_flag("refine", refine))

    def start(
        self,
        prepared: PreparedModel,
        threads: int,
        recipe: Any = None,
        statistics: Statistics | None = None,
    ) -> Trials:
        """`recipe` may return ops to float. By default it uses what `prepared` has seen."""
        graph = prepared._graph
        if statistics is None:
            statistics = prepared._find_statistics()
        if recipe is not None:
            graph = graph.copy()
            graph.narrow(read_recipe(recipe))

        def round_weights(trial: Graph) -> None:
            if self.refine:
                prepared._compensation.apply(trial)

        data = statistics._data if statistics else None
        return Trials(graph, data, self.guard, self.refine, self.partition, threads, round_weights)


def make_judge(prepared: PreparedModel, samples: Samples | None = None) -> Judge:
    return Judge(prepared._find_samples() if samples is None else samples, prepared._graph)


def repair(trials: Trials, judge: Judge, goal: Goal) -> Outcome:
    """Shows a progress bar if there is something to repair."""
    bar: tqdm[Any] | None = None

    def advance(done: int, limit: int) -> None:
        nonlocal bar
        if bar is None:
            label = "Tuning" if goal.overrides_rules else "Repairing"
            bar = tqdm(total=limit, desc=label, unit="trial", leave=False)
        bar.total = limit
        bar.update(done - bar.n)

    try:
        return trials.repair(judge, *goal, advance)
    finally:
        if bar is not None:
            bar.close()


def make_model(outcome: Outcome, signatures: Mapping[str, Signature]) -> CompiledModel:
    return CompiledModel(outcome.executable, signatures, Report(outcome.text(), outcome.json()))
