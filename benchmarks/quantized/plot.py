"""Draws the manual's plot from what `python -m benchmarks.quantized --json FILE` wrote."""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

from benchmarks.quantized.rows import READING

WORK = re.compile(r"(?P<format>\S+) (?P<type>\S+) M=(?P<m>\d+) (?P<shape>\d+x\d+)")
APIS = {"cuda": "CUDA", "vulkan": "Vulkan", "webgpu": "WebGPU"}

# For each series, the height of its bar in each group.
Bars = dict[str, dict[str, float]]


def collect(rows: list[dict[str, Any]]) -> tuple[Bars, Bars]:
    """The rows beside peers, and those beside reading."""
    peers: Bars = {}
    reading: Bars = {}
    for row in rows:
        work = WORK.fullmatch(row["work"])
        if not work or "ratio" not in row:
            continue
        if row["peer"]["name"] == READING:
            series = APIS[row["target"]] + (", int8 activations" if work["type"] == "s8" else "")
            reading.setdefault(series, {})[work["format"]] = row["ratio"]
        elif work["format"] == "int4" and not row["peer"]["name"].startswith("our"):
            shape = work["shape"].replace("x", " \N{MULTIPLICATION SIGN} ")
            peers.setdefault(f"M = {work['m']}", {})[shape] = row["ratio"]
    return peers, reading


def draw(axes: Any, bars: Bars, title: str) -> None:
    """A group is as wide as its bars."""
    groups = list(dict.fromkeys(group for heights in bars.values() for group in heights))
    places: dict[str, list[int]] = {series: [] for series in bars}
    middles, end = [], 0
    for group in groups:
        present = [series for series in bars if group in bars[series]]
        for place, series in enumerate(present, end):
            places[series].append(place)
        middles.append(end + (len(present) - 1) / 2)
        end += max(len(present), 2) + 1
    for series, heights in bars.items():
        values = [heights[group] for group in groups if group in heights]
        axes.bar_label(axes.bar(places[series], values, 0.92, label=series), fmt="%.2f", size=6)
    axes.axhline(1, color="black", linewidth=0.8, zorder=0)
    axes.set_xticks(middles, groups)
    axes.set_title(title, loc="left")
    axes.margins(x=0.01, y=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(ncols=len(bars), loc="upper left", frameon=False, fontsize=8)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.quantized.plot", description=__doc__)
    parser.add_argument("json", type=Path, nargs="+", help="the rows of one run or of several")
    parser.add_argument("image", type=Path, help="such as docs/quantized.svg")
    options = parser.parse_args()
    titles = [
        "int4 in groups of 128 on CUDA: speed over that of the best peer",
        "GGUF formats, one row of activations: speed over that of reading the weights",
    ]
    try:
        rows = [row for file in options.json for row in json.loads(file.read_text())["rows"]]
        panels = [(bars, title) for bars, title in zip(collect(rows), titles, strict=True) if bars]
        if not panels:
            sys.exit("error: no row has a peer; run the benchmark without --small")
        plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "lanewise", "font.size": 9})
        figure = plt.figure(figsize=(11, 2.8 * len(panels)), layout="constrained")
        for number, (bars, title) in enumerate(panels, 1):
            draw(figure.add_subplot(len(panels), 1, number), bars, title)
        figure.savefig(options.image, metadata={"Date": None, "Creator": None})
    except (OSError, ValueError, KeyError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
