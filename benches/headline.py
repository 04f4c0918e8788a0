"""Draws docs/headline.svg from the table under "## Headline" in docs/performance.md.

    python3 benches/headline.py [--check]

The table has the columns Work, Peer and Ratio, among any others. A ratio is Silt's time over the
peer's. With --check nothing is written, and a chart that is out of date is an error.
"""

import argparse
import math
import sys
from dataclasses import dataclass
from html import escape
from itertools import dropwhile, takewhile
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
HEADING = "## Headline"
TITLE = "Silt's time over the peer's (shorter is better)"

WIDTH, BARS_LEFT, BARS_WIDTH = 800, 400, 340
TOP, ROW_HEIGHT, BAR_HEIGHT = 36, 26, 16
# Middle tones, which show on white and on black: an image cannot know the colour of its page.
INK, WIN, LOSS = "#767c85", "#2f81d6", "#d9730d"


@dataclass(frozen=True)
class Bar:
    label: str
    ratio: float


def cells(line: str) -> list[str]:
    plain = line.replace("*", "").replace("`", "")
    return [cell.strip() for cell in plain.strip().strip("|").split("|")]


def read_bars(page: str) -> list[Bar]:
    section = page.partition(f"\n{HEADING}\n")[2].partition("\n## ")[0]
    from_table = dropwhile(lambda line: not line.startswith("|"), section.splitlines())
    table = [cells(line) for line in takewhile(lambda line: line.startswith("|"), from_table)]
    if len(table) < 3 or not {"Work", "Peer", "Ratio"} <= set(table[0]):
        raise ValueError(f'no table of Work, Peer and Ratio is under "{HEADING}"')
    rows = [dict(zip(table[0], row, strict=True)) for row in table[2:]]
    bars = [Bar(f"{row['Work']} ({row['Peer']})", float(row["Ratio"])) for row in rows]
    if not all(0 < bar.ratio < math.inf for bar in bars):
        raise ValueError("a ratio must be a positive number")
    return bars


def text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(bars: list[Bar]) -> str:
    unit = BARS_WIDTH / max(1.0, *(bar.ratio for bar in bars))
    bottom, one = TOP + ROW_HEIGHT * len(bars), BARS_LEFT + unit
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 24}" role="img"',
        f'  width="{WIDTH}" font-family="sans-serif" font-size="14" fill="{INK}">',
        f"<title>{escape(TITLE)}</title>",
        text(BARS_LEFT, 18, "start", TITLE),
    ]
    for row, bar in enumerate(bars):
        top, length = TOP + ROW_HEIGHT * row, max(1.0, bar.ratio * unit)
        baseline, end = top + BAR_HEIGHT - 3, BARS_LEFT + length
        # A figure that would cross the line at 1 goes behind it.
        figure = one if one - 44 < end < one else end
        lines += [
            text(BARS_LEFT - 10, baseline, "end", bar.label),
            f'<rect x="{BARS_LEFT}" y="{top}" width="{length:.1f}" height="{BAR_HEIGHT}"',
            f'  fill="{WIN if bar.ratio <= 1 else LOSS}"/>',
            text(figure + 6, baseline, "start", f"{bar.ratio:g}"),
        ]
    lines += [
        f'<path d="M{one:.1f} {TOP - 8}V{bottom}" stroke="{INK}" stroke-dasharray="4 3"/>',
        text(one, bottom + 16, "middle", "1: the same time"),
        "</svg>\n",
    ]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description="Draws the README's chart.")
    parser.add_argument("--check", action="store_true", help="fail if the chart is out of date")
    check = parser.parse_args().check
    page, chart = DOCS / "performance.md", DOCS / "headline.svg"
    try:
        drawing = draw(read_bars(page.read_text(encoding="utf-8")))
    except ValueError as error:
        sys.exit(f"{page}: {error}")
    if not check:
        chart.write_text(drawing, encoding="utf-8")
    elif not chart.exists() or chart.read_text(encoding="utf-8") != drawing:
        sys.exit(f"{chart} is out of date; run benches/headline.py")


if __name__ == "__main__":
    main()
