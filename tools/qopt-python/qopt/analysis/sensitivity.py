"""Finds where a quantized model loses its accuracy."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import cache
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from tqdm.auto import tqdm

from qopt._native import Mode, write_file
from qopt.analysis.page import write_page
from qopt.analysis.trials import Place, Trials, get_worst_db, is_quantized
from qopt.compiler.accuracy import Powers
from qopt.compiler.stages import Conversion
from qopt.frontends.samples import run_next
from qopt.runtime import Error
from qopt.runtime.arguments import Path, encode_path, get_suffix

_BINS, _ROWS_SHOWN = 64, 10
_KEYS = ("name", "kind", "precision", "delegate", "reason", "inputs", "range")
_FIGURES = ("local_db", "accumulated_db", "clipped", "histogram", "ms", "gain_db")

Layer = dict[str, Any]


class Analysis:
    """Where a model loses accuracy. Print it for a table of the worst layers."""

    def __init__(self, data: dict[str, Any]) -> None:
        self._data = data

    def to_dict(self) -> dict[str, Any]:
        """The model's `sqnr_db`, and rows for its `layers`, `blocks` and `classes` of ops."""
        return deepcopy(self._data)

    def save(self, path: Path) -> None:
        """Writes a `.json` file, or an `.html` page that needs no other file."""
        write = find_writer(path)
        write_file(encode_path(path), write(self._data))

    def __repr__(self) -> str:
        total = self._data["sqnr_db"]
        lines = [f"SQNR against float: {total:.1f} dB. Returning these to float gains most:"]
        for key, title in (("classes", "class"), ("blocks", "block")):
            lines += ["", f"gain dB  {title}"]
            lines += [f"{row['gain_db']:7.1f}  {row['name']}" for row in self._data[key][:3]]
        lines += ["", "gain dB  local dB  accumulated  clipped       ms  layer"]
        tried = [row for row in self._data["layers"] if row["gain_db"] is not None]
        for row in sorted(tried, key=lambda row: (-row["gain_db"], row["local_db"]))[:_ROWS_SHOWN]:
            clipped = "" if row["clipped"] is None else f"{row['clipped']:.2%}"
            lines.append(
                f"{row['gain_db']:7.1f}{row['local_db']:10.1f}{row['accumulated_db']:13.1f}"
                f"{clipped:>9}{row['ms']:9.3f}  {row['name']} ({row['precision']})"
            )
        return "\n".join(lines)


def find_writer(path: Path) -> Callable[[dict[str, Any]], str]:
    suffix = get_suffix(path).lower()
    if suffix not in (".json", ".html", ".htm"):
        raise Error(f"cannot tell the format of '{path}'; end it in .json or .html")
    return (lambda data: json.dumps(data, indent=1) + "\n") if suffix == ".json" else write_page


def _measure_values(trials: Trials, layers: list[Layer]) -> None:
    """Adds to each layer its errors, and the histogram of its exact result."""
    with trials.convert({}) as (isolated, in_float):
        whole, vocabulary_sizes = isolated.copy(), isolated.vocabulary_sizes()
        for graph in (isolated, whole, in_float):
            graph.return_results([layer["name"] for layer in layers], graph is isolated)
        for graph in (isolated, whole):
            graph.partition(trials.conversion.partition)
        exact, *rounded = (
            x.compile(Mode.AS_IT_STANDS, trials.threads) for x in (in_float, isolated, whole)
        )

    probes = slice(first := len(trials.in_float._executable.outputs()), first + len(layers))
    powers = [(Powers(vocabulary_sizes), Powers(vocabulary_sizes)) for _ in layers]
    limits = [list(layer["range"] or (0, 0)) for layer in layers]
    for inputs, _ in tqdm(trials.samples, desc="Comparing", unit="batch", leave=False):
        values = run_next(exact, inputs)[probes]
        for which, given in enumerate((inputs + values, inputs)):
            for pair, x, y in zip(
                powers, values, run_next(rounded[which], given)[probes], strict=True
            ):
                pair[which].add(x, y)
        for ends, x in zip(limits, values, strict=True):
            finite = np.isfinite(x)
            ends[:] = (
                float(x.min(initial=ends[0], where=finite)),
                float(x.max(initial=ends[1], where=finite)),
            )

    exact.reset()
    counts, clipped = np.zeros((len(layers), _BINS), np.int64), np.zeros(len(layers))
    for inputs, _ in trials.samples:
        for i, x in enumerate(run_next(exact, inputs)[probes]):
            counts[i] += (
                torch.from_numpy(x[np.isfinite(x)]).double().histc(_BINS, *limits[i]).long().numpy()
            )
            low, high = layers[i]["range"] or (-np.inf, np.inf)
            # Half a step beyond the range still rounds into it.
            slack = (high - low) / 510
            clipped[i] += np.count_nonzero((x < low - slack) | (x > high + slack))
    for i, layer in enumerate(layers):
        layer["local_db"], layer["accumulated_db"] = (round(x.decibels, 1) for x in powers[i])
        layer["histogram"] = {"limits": limits[i], "counts": counts[i].tolist()}
        layer["clipped"] = float(clipped[i] / max(counts[i].sum(), 1)) if layer["range"] else None


def _get_block(layer: Layer) -> str:
    """The module's path up to its first number, such as `encoder.layer.3`, else its first part."""
    parts: list[str] = (layer["origin"][0] or layer["name"]).split(".")
    return ".".join(parts[: next((i + 1 for i, part in enumerate(parts) if part.isdigit()), 1)])


def _measure_gains(trials: Trials, layers: list[Layer], base_db: float) -> dict[str, Any]:
    """Adds to each layer the gain of returning it to float, and gives those of its groups."""
    groups: dict[tuple[str, str], list[Layer]] = defaultdict(list)
    for layer in layers:
        for key in (
            ("classes", layer["kind"]),
            ("blocks", _get_block(layer)),
            ("layers", layer["name"]),
        ):
            groups[key].append(layer)

    @cache
    def measure(places: frozenset[Place]) -> float:
        return round(get_worst_db(trials.compile(dict.fromkeys(places))) - base_db, 1)

    rows: dict[str, list[dict[str, Any]]] = {"classes": [], "blocks": []}
    for (level, name), members in tqdm(groups.items(), desc="Analyzing", unit="trial", leave=False):
        gain = measure(frozenset(map(Place.of_layer, members)))
        if level == "layers":
            members[0]["gain_db"] = gain
        else:
            rows[level].append(
                {"name": name, "gain_db": gain, "layers": [x["name"] for x in members]}
            )
    return {level: sorted(some, key=lambda row: -row["gain_db"]) for level, some in rows.items()}


def analyze(
    model: torch.nn.Module | ExportedProgram,
    example_inputs: Any = None,
    recipe: Any = "int8-static",
    calibration: Iterable[Any] | None = None,
    dynamic_shapes: Any = None,
    threads: int | None = None,
    *,
    data: Iterable[Any] | None = None,
    backend: Path = "xnnpack",
    guard: bool = True,
    refine: bool = True,
) -> Analysis:
    """Measures the error of each layer, and what returning it to float would gain.

    It compiles the model once for each quantized layer, block and class of ops.

    Args:
        data: A few batches to measure on. Without it, the first of `calibration` serve, or else
            the example inputs.

    The other arguments are those of `compile`.
    """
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
    fast = trials.compile({})
    base_db, layers, times = (
        get_worst_db(fast),
        trials.describe_layers(fast),
        trials.time_layers(fast),
    )
    for layer in layers:
        layer["ms"] = times[layer["name"]]
    _measure_values(trials, [layer for layer in layers if layer["computes"]])
    groups = _measure_gains(trials, list(filter(is_quantized, layers)), base_db)
    rows = [{key: layer.get(key) for key in _KEYS + _FIGURES} for layer in layers]
    return Analysis({"sqnr_db": base_db, "layers": rows} | groups)
