"""Draws the kernel benchmark's sweep. Reads that benchmark's output on standard input."""

import csv
import sys

import matplotlib.pyplot as plt


def main() -> None:
    sweep = [row for row in csv.DictReader(sys.stdin) if row["keys"] == "integer"]
    groups = [int(row["groups"]) for row in sweep]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "stook"})
    figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
    for column, label, colour in (
        ("hashbrown", "one hashbrown map", "#777777"),
        ("stook", "stook-core", "#b4500a"),
    ):
        axes.plot(
            groups, [float(row[column]) for row in sweep], "o-", label=label, color=colour, markersize=4
        )
    axes.set(xscale="log", xlabel="groups", ylabel="ns a row, on one thread", ylim=(0, None))
    axes.set_title("count(*) by a 64-bit key")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(sys.argv[1], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
