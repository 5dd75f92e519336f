"""An analysis as one HTML page. It is built as a tree, so that names can only be text."""

import math
from collections.abc import Iterable, Sequence
from importlib import resources
from typing import Any
from xml.etree.ElementTree import Element, tostring

from qopt.analysis.values import EXACT_DB

Row = dict[str, Any]

_ROW_HEIGHT, _EDGE_ROOM, _BARS_SHOWN = 22, 110, 25
_PRECISION_COLOURS = {
    "fp32": "#c9ced6",
    "int8-static": "#7db8f0",
    "int8-dynamic": "#86d3b0",
    "int4-dynamic": "#f2b66d",
}
_OTHER_PRECISION = "#cbb0ee"


def _make(tag: str, content: str | Iterable[Element] = "", /, **attributes: Any) -> Element:
    """An attribute's underscores become hyphens, but for one at its end."""
    names = (key.rstrip("_").replace("_", "-") for key in attributes)
    element = Element(tag, dict(zip(names, map(str, attributes.values()), strict=True)))
    if isinstance(content, str):
        element.text = content
    else:
        element.extend(content)
    return element


def _colour(precision: str) -> str:
    return _PRECISION_COLOURS.get(precision, _OTHER_PRECISION)


def _format(number: float | None, form: str) -> str:
    return "" if number is None else format(number, form)


def _format_sqnr(decibels: float | None) -> str:
    return "exact" if decibels == EXACT_DB else _format(decibels, ".1f")


def _draw_harm(title: str, rows: Sequence[Row], worst_db: float) -> Element:
    def draw(row: Row) -> Element:
        # The size of the error, as a share of the greatest.
        share = 10 ** ((worst_db - row["alone_db"]) / 20)
        cells = [
            _make("th", row["name"]),
            _make("td", _format_sqnr(row["alone_db"])),
            _make("td", f"{row['gain_db']:+.1f}"),
            _make("td", [_make("div", class_="bar", style=f"width: {share:.1%}")]),
        ]
        return _make("tr", cells)

    head = _make("tr", [_make("th", x) for x in (title, "Alone dB", "Gain dB")], class_="head")
    worst = sorted(rows, key=lambda row: row["alone_db"])[:_BARS_SHOWN]
    return _make("table", [head, *map(draw, worst)], class_="gains")


def _draw_edges(layers: Sequence[Row]) -> Element:
    """Beside the rows of the table: an arc to each layer from each one that it reads."""
    heights = {layer["name"]: (i + 1.5) * _ROW_HEIGHT for i, layer in enumerate(layers)}
    right, arcs, dots = _EDGE_ROOM - 10, [], []
    for layer in layers:
        end = heights[layer["name"]]
        for start in filter(None, map(heights.get, layer["inputs"])):
            bulge = right - min(28 * math.log2(abs(end - start) / _ROW_HEIGHT), 1.25 * right)
            arcs.append(
                _make("path", d=f"M{right} {start} C{bulge} {start} {bulge} {end} {right} {end}")
            )
        dots.append(_make("circle", cx=right, cy=end, r=6, fill=_colour(layer["precision"])))
    return _make("svg", arcs + dots, width=_EDGE_ROOM, height=(len(layers) + 1) * _ROW_HEIGHT)


def _draw_row(layer: Row, notes: dict[str, int]) -> Element:
    delegate, note = layer["delegate"], notes.get(layer["reason"])
    # The golden angle keeps the hues of neighbours apart.
    tint = "" if delegate is None else f"background: hsl({(210 + delegate * 137.5) % 360} 60% 86%)"
    figures = [
        _format(layer["gain_db"], "+.1f"),
        _format_sqnr(layer["local_db"]),
        _format_sqnr(layer["accumulated_db"]),
        _format(layer["clipped"], ".2%"),
        _format(layer["ms"], ".3f"),
    ]
    cells = [
        _make("th", layer["name"], title=layer["name"]),
        _make("td", layer["kind"]),
        _make("td", layer["precision"], style=f"background: {_colour(layer['precision'])}"),
        _make("td", "host" if delegate is None else f"delegate {delegate}", style=tint),
        *(_make("td", figure, class_="number") for figure in figures),
        _make("td", [_make("a", f"note {note}", href=f"#note-{note}")] if note else ""),
    ]
    return _make("tr", cells)


def _draw_graph(layers: Sequence[Row]) -> Element:
    titles = ["Layer", "Kind", "Precision", "Runs in"]
    titles += ["Gain dB", "Local dB", "Accumulated", "Clipped", "ms", "Reason"]
    head = _make("tr", [_make("th", title) for title in titles], class_="head")
    # The arcs count on rows of one line, in which a reason would be cut off.
    reasons = dict.fromkeys(filter(None, (layer["reason"] for layer in layers)))
    notes = {reason: number for number, reason in enumerate(reasons, 1)}
    table = _make("table", [head, *(_draw_row(layer, notes) for layer in layers)])
    items = [_make("li", reason, id=f"note-{number}") for reason, number in notes.items()]
    graph = _make("div", [_draw_edges(layers), table], class_="graph")
    return _make("div", [graph, _make("ol", items, class_="reasons")])


def _draw_histogram(layer: Row) -> Element:
    (low, high), counts = layer["histogram"]["limits"], layer["histogram"]["counts"]
    start, end = (len(counts) * (x - low) / (high - low) for x in layer["range"])
    heights = [30 * math.log1p(count) / math.log1p(max(*counts, 1)) for count in counts]
    outline = "M0 32" + "".join(f"V{32 - height:.1f}h1" for height in heights) + "V32z"
    shapes = [_make("rect", x=start, width=end - start, height=32), _make("path", d=outline)]
    picture = _make("svg", shapes, viewBox=f"0 0 {len(counts)} 32", preserveAspectRatio="none")
    ends = _make("div", [_make("span", f"{low:.3g}"), _make("span", f"{high:.3g}")])
    return _make("figure", [_make("figcaption", layer["name"], title=layer["name"]), picture, ends])


def write_page(data: dict[str, Any]) -> str:
    layers = data["layers"]
    tried = [layer for layer in layers if layer["gain_db"] is not None]
    charts = {"Classes of ops": data["classes"], "Blocks": data["blocks"], "Layers": tried}
    worst_db = min((row["alone_db"] for rows in charts.values() for row in rows), default=0)
    head = [
        _make("meta", charset="utf-8"),
        _make("meta", name="viewport", content="width=device-width"),
        _make("title", "qopt analysis"),
        _make("style", (resources.files("qopt.analysis") / "page.css").read_text()),
    ]
    body = [
        _make("h1", f"SQNR against float: {data['sqnr_db']:.1f} dB"),
        _make("h2", "Sensitivity"),
        _make(
            "p", "Alone is the score with only these quantized, and gain what float wins for them."
        ),
        _make("div", [_draw_harm(*chart, worst_db) for chart in charts.items()], class_="charts"),
        _make("h2", "Graph"),
        _make(
            "p",
            "Local is a layer's SQNR on exact inputs. Accumulated includes the errors before it.",
        ),
        _draw_graph(layers),
        _make("h2", "Ranges"),
        _make(
            "p",
            "Each static layer's exact results, on a log scale. The chosen range is shaded.",
        ),
        _make(
            "div",
            [_draw_histogram(x) for x in layers if x["histogram"] and x["range"]],
            class_="ranges",
        ),
    ]
    page = _make("html", [_make("head", head), _make("body", body)], lang="en")
    return "<!DOCTYPE html>\n" + tostring(page, "unicode", method="html") + "\n"
