"""The main job, whole and in stages: from a float model to a callable, quantized one."""

import os
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from qopt._native import Backend, PartitionOptions
from qopt.compiler.config import read_recipe
from qopt.compiler.conversion import Conversion, Goal, make_judge, make_model, repair
from qopt.compiler.prepared import PreparedModel, Statistics
from qopt.frontends.entries import find_calibration
from qopt.frontends.source import (
    Model,
    Source,
    find_example,
    import_source,
    import_with_torch,
    is_onnx,
)
from qopt.runtime import CompiledModel, Error
from qopt.runtime.arguments import (
    Path,
    encode_path,
    read_flag,
    read_number,
    read_text,
    read_threads,
)

if TYPE_CHECKING:
    import torch


def compile(
    model: Model,
    example_inputs: Any = None,
    recipe: Any = "int8-static",
    calibration: Iterable[Any] | None = None,
    dynamic_shapes: Any = None,
    threads: int | None = None,
    *,
    backend: Path = "xnnpack",
    scope: str = "all",
    precisions: Sequence[str] | None = None,
    per_op: bool = False,
    force_fp32_dynamic_linear: bool = False,
    guard: bool = True,
    refine: bool = True,
    min_sqnr_db: float | None = None,
) -> CompiledModel:
    """Quantizes `model`, and compiles it for this processor. The model is left as it is.

    Args:
        model: A module in eval mode, the result of `torch.export.export`, or the path of an
            ONNX file.
        example_inputs: A tuple of arguments for the module, or a dict of keyword arguments. The
            module runs on them, and qopt checks that it gives the same results in float. For
            several methods that share weights and state, a dict with a `qopt.Entry` for each.
            For an ONNX file, NumPy arrays in order or by name.
        recipe: A name such as "int8-static", "int8-dynamic" or "fp32"; a `qopt.Config`; the path
            of a config file; or a `torch.ao.quantization.QConfigMapping`.
        calibration: Typical inputs, each like `example_inputs`. A static recipe needs some.
            The result is compared with the model on some of them, or else on the example.
        dynamic_shapes: Which sizes may vary, as in `torch.export.export`. All others are fixed.
            An ONNX file says that itself.
        threads: How many to run on; by default as many as PyTorch uses, or one for each core.
        backend: What can be fused and quantized: "xnnpack", "executorch" or the path of a file.
        scope: "all" delegates all that XNNPACK can run, and "gemm" only linear, conv, addmm and mm.
        precisions: Those four are delegated only in these: "fp32", "static", "dynamic",
            "weight-only" or "fp16".
        per_op: Makes a delegate of each layer.
        force_fp32_dynamic_linear: A float linear takes its weight as an input, which may vary.
        guard: Rounds only where that saves time and does no harm, and repairs a poor result.
        refine: Adjusts weights, biases and scales so that they round better.
        min_sqnr_db: The score below which the result is repaired: 15 dB by default, and 5 dB with
            4-bit weights.

    Raises:
        qopt.Error: With the cause, for anything that qopt refuses.
    """
    options = _read_options(scope, precisions, per_op, force_fp32_dynamic_linear)
    conversion, goal = Conversion.of_flags(guard, refine, options), _read_goal(min_sqnr_db)
    example_inputs, calibration = find_example(model, example_inputs, calibration)
    # The weights are read only until this call returns, so they need no copy.
    prepared, source = import_and_prepare(
        model, example_inputs, recipe, dynamic_shapes, threads, backend, borrows=True
    )
    # Where nothing is left to round, the result itself is the float model.
    rounds = prepared._graph.has_observers()
    if rounds:
        prepared._check_against(source)
    prepared._calibrate_once(find_calibration(example_inputs, calibration))
    fast = _convert(prepared, None, None, threads, conversion, goal)
    if not rounds:
        source.check(fast._executable, prepared._threads)
    return fast


def prepare(
    model: Model,
    example_inputs: Any = None,
    recipe: Any = "int8-static",
    calibration: Iterable[Any] | None = None,
    dynamic_shapes: Any = None,
    threads: int | None = None,
    *,
    backend: Path = "xnnpack",
) -> PreparedModel:
    """Fuses `model` and places its observers. The arguments are those of `compile`."""
    example_inputs, calibration = find_example(model, example_inputs, calibration)
    prepared, source = import_and_prepare(
        model, example_inputs, recipe, dynamic_shapes, threads, backend, borrows=False
    )
    prepared._check_against(source)
    calibration = find_calibration(example_inputs, calibration)
    return prepared if calibration is None else prepared.calibrate(calibration)


def import_and_prepare(
    model: Model,
    example_inputs: Any,
    recipe: Any,
    dynamic_shapes: Any,
    threads: int | None,
    backend: Path,
    borrows: bool,
) -> tuple[PreparedModel, Source]:
    config, patterns, threads = read_recipe(recipe), read_backend(backend), read_threads(threads)
    source = import_source(model, example_inputs, dynamic_shapes, borrows)
    source.graph.prepare(config, patterns, for_training=False)
    return PreparedModel(source.graph, source.signatures, threads, source), source


def prepare_qat(
    model: Model,
    example_inputs: Any = None,
    recipe: Any = "int8-static",
    *,
    backend: Path = "xnnpack",
) -> "torch.nn.Module":
    """A copy of `model` to train, with fake quantization wherever `prepare` puts an observer.

    It takes batches of any size. `convert` compiles it for the shapes of `example_inputs`.
    """
    if is_onnx(model):
        raise Error("only a PyTorch model can be trained, and not a file")
    trainable: torch.nn.Module = _import_training().make_trainable(
        model, example_inputs, read_recipe(recipe), read_backend(backend)
    )
    return trainable


def _import_training() -> Any:
    return import_with_torch("qopt.training.trainable", "a model that is trained")


def convert(
    prepared: "PreparedModel | torch.nn.Module",
    recipe: Any = None,
    statistics: Statistics | Path | Sequence[Statistics | Path] | None = None,
    threads: int | None = None,
    *,
    scope: str = "all",
    precisions: Sequence[str] | None = None,
    per_op: bool = False,
    force_fp32_dynamic_linear: bool = False,
    guard: bool = True,
    refine: bool = True,
    min_sqnr_db: float | None = None,
) -> CompiledModel:
    """Compiles the result of `prepare` or `prepare_qat`, which is left as it is.

    Args:
        prepared: The calibrated or trained model.
        recipe: The one that prepared it, in which rules may now say None to return ops to float.
        statistics: To use in place of the model's own: one or several, each also a file's path.

    The other arguments are those of `compile`.
    """
    options = _read_options(scope, precisions, per_op, force_fp32_dynamic_linear)
    given = None if statistics is None else _read_statistics(statistics)
    if not isinstance(prepared, PreparedModel):
        graph, signature, trained = _import_training().import_trained(prepared)
        prepared = PreparedModel(graph, {"forward": signature}, read_threads(threads))
        given = given or Statistics(trained)
        # Training has fitted the weights to the plain rounding.
        guard = refine = False
    conversion = Conversion.of_flags(guard, refine, options)
    return _convert(prepared, recipe, given, threads, conversion, _read_goal(min_sqnr_db))


def _convert(
    prepared: PreparedModel,
    recipe: Any,
    statistics: Statistics | None,
    threads: int | None,
    conversion: Conversion,
    goal: Goal,
) -> CompiledModel:
    threads = prepared._threads if threads is None else read_threads(threads)
    with prepared._lock:
        trials = conversion.start(prepared, threads, recipe, statistics)
        outcome = repair(trials, make_judge(prepared), goal)
    if shortfall := outcome.describe_shortfall():
        warnings.warn(shortfall, stacklevel=3)
    return make_model(outcome, prepared._name_signatures())


def _read_goal(min_sqnr_db: Any) -> Goal:
    return Goal(None if min_sqnr_db is None else read_number("min_sqnr_db", min_sqnr_db))


def read_backend(backend: Path) -> Backend:
    if not isinstance(backend, str | os.PathLike):
        raise Error(
            f"backend must be 'xnnpack', 'executorch' or a path, not {type(backend).__name__}"
        )
    return Backend.load(encode_path(backend))


def _read_options(scope: Any, precisions: Any, per_op: Any, force: Any) -> PartitionOptions:
    if isinstance(precisions, str):
        precisions = precisions.split(",")
    names = list(map(read_text, precisions)) if _is_collection(precisions) else []
    if precisions is not None and not names:
        raise Error("precisions must be a list such as ['static', 'dynamic'], or None for all")
    flags = read_flag("per_op", per_op), read_flag("force_fp32_dynamic_linear", force)
    return PartitionOptions(read_text(scope), names, *flags)


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not hasattr(value, "shape")


def _read_statistics(statistics: Any) -> Statistics:
    if isinstance(statistics, Statistics):
        return statistics
    if isinstance(statistics, str | os.PathLike):
        return Statistics.load(statistics)
    shards = list(map(_read_statistics, statistics)) if _is_collection(statistics) else []
    if not shards:
        raise Error("statistics must be a qopt.Statistics, the path of a file, or a list of those")
    return shards[0].merge(*shards[1:])
