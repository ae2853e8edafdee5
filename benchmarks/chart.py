"""Draws a benchmark's output, which it reads on standard input, as an SVG file."""

import argparse
import csv
import sys

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

OURS, OTHER = "#b4500a", "#777777"
TARGET = 2


def kernel(axes: Axes) -> None:
    sweep = [row for row in csv.DictReader(sys.stdin) if row["keys"] == "integer"]
    groups = [int(row["groups"]) for row in sweep]
    for column, label, colour in (("hashbrown", "one hashbrown map", OTHER), ("stook", "stook-core", OURS)):
        axes.plot(
            groups, [float(row[column]) for row in sweep], "o-", label=label, color=colour, markersize=4
        )
    axes.set(xscale="log", xlabel="groups", ylabel="ns a row, on one thread", ylim=(0, None))
    axes.set_title("count(*) by a 64-bit key")
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False)


def peers(axes: Axes) -> None:
    rows = [line.strip("| \n").split(" | ") for line in sys.stdin][2:]
    ratios, titles = zip(*sorted((float(row[-1]), row[0]) for row in rows), strict=True)
    bars = axes.barh(titles, ratios, color=[OURS if ratio >= TARGET else OTHER for ratio in ratios])
    axes.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.tick_params(axis="y", labelsize=8, length=0)
    axes.set(xlabel="the fastest peer's time / stook's; below 1, stook is slower", ylim=(-1, len(rows)))


CHARTS = {"kernel": (kernel, 3.6), "peers": (peers, 7.9)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chart", choices=CHARTS)
    parser.add_argument("file")
    arguments = parser.parse_args()
    draw, height = CHARTS[arguments.chart]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "stook"})
    figure, axes = plt.subplots(figsize=(7, height), layout="constrained")
    draw(axes)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(arguments.file, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
