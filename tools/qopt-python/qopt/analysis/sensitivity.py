"""Finds where a quantized model loses its accuracy."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import deepcopy
from functools import cache
from typing import Any

from tqdm.auto import tqdm

from qopt._native import write_file
from qopt.analysis.page import write_page
from qopt.analysis.study import Study
from qopt.analysis.values import Layer, measure_values
from qopt.compiler.conversion import Conversion, Goal, repair
from qopt.frontends.source import Model
from qopt.runtime import Error
from qopt.runtime.arguments import Path, encode_path, get_suffix

_ROWS_SHOWN = 10
_KEYS = ("name", "kind", "precision", "delegate", "reason", "inputs", "range")
_FIGURES = ("local_db", "accumulated_db", "clipped", "histogram", "ms", "gain_db", "alone_db")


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
        data = self._data
        lines = [
            f"SQNR against float: {data['sqnr_db']:.1f} dB (score {data['score_db']:.1f} dB).",
            "Alone is the score with only these quantized, and gain what float wins for them.",
        ]
        for key, title in (("classes", "class"), ("blocks", "block")):
            lines += ["", f"alone dB  gain dB  {title}"]
            lines += [
                f"{x['alone_db']:8.1f}{x['gain_db']:9.1f}  {x['name']}" for x in data[key][:3]
            ]
        lines += ["", "alone dB  gain dB  local dB  accumulated  clipped       ms  layer"]
        tried = [row for row in data["layers"] if row["alone_db"] is not None]
        for row in sorted(tried, key=_rank)[:_ROWS_SHOWN]:
            local, accumulated, clipped = (
                "" if row[key] is None else format(row[key], form)
                for key, form in (
                    ("local_db", ".1f"),
                    ("accumulated_db", ".1f"),
                    ("clipped", ".2%"),
                )
            )
            lines.append(
                f"{row['alone_db']:8.1f}{row['gain_db']:9.1f}{local:>10}"
                f"{accumulated:>13}{clipped:>9}{row['ms']:9.3f}"
                f"  {row['name']} ({row['precision']})"
            )
        return "\n".join(lines)


def _rank(row: dict[str, Any]) -> tuple[float, float]:
    """The most harmful comes first."""
    return row["alone_db"], -row["gain_db"]


def find_writer(path: Path) -> Callable[[dict[str, Any]], str]:
    suffix = get_suffix(path).lower()
    if suffix not in (".json", ".html", ".htm"):
        raise Error(f"cannot tell the format of '{path}'; end it in .json or .html")
    return (lambda data: json.dumps(data, indent=1) + "\n") if suffix == ".json" else write_page


def _get_block(layer: Layer) -> str:
    """The module's path up to its first number, such as `encoder.layer.3`, else its first part."""
    parts: list[str] = re.split("[./]", (layer["origin"][0] or layer["name"]).strip("/"))
    return ".".join(parts[: next((i + 1 for i, part in enumerate(parts) if part.isdigit()), 1)])


def _measure_harm(study: Study, layers: list[Layer], base_db: float) -> dict[str, Any]:
    """Adds to each of the quantized `layers` its figures, and gives those of their groups."""
    groups: dict[tuple[str, str], list[Layer]] = defaultdict(list)
    for layer in layers:
        for key in (
            ("classes", layer["kind"]),
            ("blocks", _get_block(layer)),
            ("layers", layer["name"]),
        ):
            groups[key].append(layer)

    @cache
    def score(in_float: frozenset[str]) -> float:
        return study.judge.score(study.trials.compile(dict.fromkeys(in_float, "none")))

    everything = frozenset(layer["name"] for layer in layers)
    rows: dict[str, list[dict[str, Any]]] = {"classes": [], "blocks": []}
    for (level, name), members in tqdm(groups.items(), desc="Analyzing", unit="trial", leave=False):
        names = [layer["name"] for layer in members]
        figures = {
            "gain_db": round(score(frozenset(names)) - base_db, 1),
            "alone_db": round(score(everything.difference(names)), 1),
        }
        if level == "layers":
            members[0] |= figures
        else:
            rows[level].append({"name": name, **figures, "layers": names})
    return {level: sorted(some, key=_rank) for level, some in rows.items()}


def analyze(
    model: Model,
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
    """Measures the error of each layer, and what that does to the model before any repair.

    It compiles the model twice for each quantized layer, block and class of ops.

    Args:
        data: A few batches to measure on. Without it, some of `calibration` serve, or else
            the example inputs.

    The other arguments are those of `compile`.
    """
    conversion = Conversion.of_flags(guard, refine)
    study = Study(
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
    plain = repair(study.trials, study.judge, Goal(-math.inf))
    report, times = json.loads(plain.json()), defaultdict[str, float](float)
    # A kernel of several ops counts for its last.
    for inputs, entry in study.pick_batches(1):
        for name, *_, microseconds in plain.executable.profile(inputs, 5, entry):
            times[name] += microseconds / 1000
    converted, exact = study.trials.convert()
    try:
        ops = {row["name"]: row | {"ms": times[row["name"]]} for row in report["ops"]}
        layers = [
            ops[x["name"]] | x for x in json.loads(converted.layers_json()) if x["name"] in ops
        ]
        probed = [layer for layer in layers if layer["computes"] and not layer["is_in_region"]]
        measure_values(study, converted, exact, probed)
    finally:
        converted.free_new_constants()

    quantized = [layer for layer in layers if layer["computes"] and layer["precision"] != "fp32"]
    groups = _measure_harm(study, quantized, study.judge.score(plain.executable))
    totals = {key: min(row[key] for row in report["outputs"]) for key in ("sqnr_db", "score_db")}
    rows = [{key: layer.get(key) for key in _KEYS + _FIGURES} for layer in layers]
    return Analysis(totals | {"layers": rows} | groups)
