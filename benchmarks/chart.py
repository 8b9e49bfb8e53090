"""Draws the README's chart from a result that `python -m benchmarks --save` wrote."""

import argparse
import json
import math
from pathlib import Path
from statistics import geometric_mean

BARS = {
    "softmax": "softmax",
    "cross-entropy": "cross-entropy",
    "gradient": "loss and gradient",
    "sgd": "SGD epoch",
    "predict": "predict_proba",
    "fit-mnist": "fit: MNIST",
    "fit-tables": "fit: unscaled tables",
    "fit-sparse": "fit: sparse data",
    "l1-binary": "fit: L1, elastic net",
    "cv": "cross-validation",
}
WIDTH, LEFT, RIGHT, TOP, ROW = 640, 150, 570, 50, 24


def _text(x, y, words, anchor="start"):
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{words}</text>'


def draw(result):
    """A bar from 1x to each group's geometric mean, and a dot for each case, on a log scale."""
    groups = {
        label: rows
        for name, label in BARS.items()
        if (rows := [row for row in result["groups"].get(name, {}).values() if row.get("ratio")])
    }
    if not groups:
        raise SystemExit(f"the result has no ratios for any of {', '.join(BARS)}")
    logs = [math.log2(row["ratio"]) for rows in groups.values() for row in rows]
    low, high = math.floor(min(0, *logs)), math.ceil(max(1, *logs))
    bottom = TOP + ROW * len(groups)

    def x_of(ratio):
        return round(LEFT + (RIGHT - LEFT) * (math.log2(ratio) - low) / (high - low))

    title = f"Times faster than the fastest peer, on {result['machine']['threads']} thread(s)"
    parts = [_text(LEFT, 20, title), _text(LEFT, 37, "Bars are geometric means; dots are cases.")]
    for tick in (2**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{x_of(tick)} {TOP}V{bottom}" stroke="{"#333" if tick == 1 else "#ddd"}"/>')
        parts.append(_text(x_of(tick), bottom + 16, f"{tick:.3g}x", "middle"))
    for index, (label, rows) in enumerate(groups.items()):
        y, mean = TOP + ROW * index + ROW // 2, geometric_mean(row["ratio"] for row in rows)
        mark = "&gt;" * any(row["scores"][row["peer"]]["is_bound"] for row in rows)
        parts.append(f'<path d="M{x_of(1)} {y}H{x_of(mean)}" stroke="#8bbbe8" stroke-width="16"/>')
        parts += [f'<circle cx="{x_of(row["ratio"])}" cy="{y}" r="2.5" fill="#14477a"/>' for row in rows]
        parts += [
            _text(LEFT - 10, y + 4, label, "end"),
            _text(WIDTH - 10, y + 4, f"{mark}{mean:.1f}x", "end"),
        ]
    size = f'width="{WIDTH}" height="{bottom + 26}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([opening, f"<title>{title}</title>", f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("result", type=Path)
    parser.add_argument("chart", type=Path, nargs="?", default=Path("docs/speed.svg"))
    options = parser.parse_args()
    options.chart.parent.mkdir(parents=True, exist_ok=True)
    options.chart.write_text(draw(json.loads(options.result.read_text())))
