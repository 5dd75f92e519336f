"""Draws latencies as bars, in an SVG file."""

from collections.abc import Mapping
from html import escape

COLOURS = ("#1f6feb", "#6e7781", "#a0a9b3", "#d0d7de")
LEFT, WIDTH, BAR, GAP, TOP = 110, 420, 14, 12, 56


def draw_chart(title: str, models: Mapping[str, Mapping[str, float]]) -> str:
    """`models` has each contender's milliseconds. A model's slowest takes the whole width."""
    parts = [f'<text x="12" y="22" font-weight="bold">{escape(title)}</text>']
    for index, name in enumerate(next(iter(models.values()))):
        x = LEFT + 115 * index
        parts.append(f'<rect x="{x}" y="33" width="12" height="12" fill="{COLOURS[index]}"/>')
        parts.append(f'<text x="{x + 17}" y="44">{escape(name)}</text>')
    y = TOP
    for model, times in models.items():
        parts.append(f'<text x="12" y="{y + BAR * len(times) // 2 + 4}">{escape(model)}</text>')
        for colour, ms in zip(COLOURS, times.values(), strict=True):
            width = round(WIDTH * ms / max(times.values()))
            parts.append(
                f'<rect x="{LEFT}" y="{y}" width="{width}" height="{BAR - 2}" fill="{colour}"/>'
            )
            parts.append(f'<text x="{LEFT + width + 5}" y="{y + 11}">{ms:.1f}</text>')
            y += BAR
        y += GAP
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 60}" height="{y}" '
        'font-family="sans-serif" font-size="12">\n<rect width="100%" height="100%" fill="white"/>'
    )
    return "\n".join([head, *parts, "</svg>\n"])
