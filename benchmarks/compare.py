"""Times the stook command beside its peers, checks its answers against DuckDB's, and prints a table."""

import argparse
import math
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import generate
import pyarrow as pa
from peers import PEERS

HERE = Path(__file__).resolve().parent
STOOK = HERE.parent / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "stook"

SUMMARY = (
    "SELECT station, min(measure) AS low, max(measure) AS high, avg(measure) AS mean FROM t GROUP BY station"
)
# Each has its data set and its query, whose first column or two are keys.
WORKLOADS = {
    "412 stations": ("few_stations", SUMMARY),
    "5M stations": ("many_stations", SUMMARY),
    "visits by user": ("visits", "SELECT user_id, count(*) AS n FROM t GROUP BY user_id"),
    "spending by region and day": (
        "visits",
        "SELECT region, day, sum(spent) AS s FROM t GROUP BY region, day",
    ),
}


def data_files(name: str, scale: float, seed: int) -> str:
    folder = HERE / "data" / f"{name}-{scale:g}-{seed}"
    if not folder.exists():
        partial = folder.with_name(folder.name + "-partial")
        shutil.rmtree(partial, ignore_errors=True)
        generate.write(name, partial, scale, seed)
        partial.rename(folder)
    return str(folder / "*.parquet")


def stook_command(sql: str, files: str, threads: int) -> list[str]:
    return [str(STOOK), f"--threads={threads}", f"--table=t={files}", "--format=arrow", sql]


def seconds(engine: str, sql: str, files: str, threads: int) -> float:
    """One run in a new process. For stook that is the whole process; a peer's start-up is left out."""
    if engine == "stook":
        start = time.perf_counter()
        subprocess.run(stook_command(sql, files, threads), stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start
    return float(
        subprocess.check_output([sys.executable, HERE / "peers.py", engine, sql, files, str(threads)])
    )


def is_right(sql: str, files: str, threads: int) -> bool:
    ours = pa.ipc.open_stream(subprocess.check_output(stook_command(sql, files, threads))).read_all()
    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    connection.register("ours", ours)
    # DuckDB's float sums are not exact.
    pairs = " AND ".join(
        f"abs(a.{name} - b.{name}) <= 1e-9 * (1 + abs(b.{name}))"
        if kind == pa.float64()
        else f"a.{name} = b.{name}"
        for name, kind in zip(ours.schema.names, ours.schema.types, strict=True)
    )
    connection.execute(f"CREATE TABLE theirs AS WITH t AS (FROM '{files}') {sql}")
    counts = f"SELECT count(*), (SELECT count(*) FROM theirs b SEMI JOIN ours a ON {pairs}) FROM theirs"
    return bool(connection.execute(counts).fetchone() == (len(ours), len(ours)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of rows")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3, help="the best of this many counts")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()

    engines = [*PEERS, "stook"]
    print(f"| Workload | {' | '.join(engines)} | Fastest peer / stook |\n|---{'|--:' * (len(engines) + 1)}|")
    for title, (data_set, sql) in WORKLOADS.items():
        job = (sql, data_files(data_set, arguments.scale, arguments.seed), arguments.threads)
        if not is_right(*job):
            sys.exit(f"{title}: the answer differs from DuckDB's")
        best = dict.fromkeys(engines, math.inf)
        # In turns, so that all engines meet the same moods of the machine.
        for engine in engines * arguments.runs:
            best[engine] = min(best[engine], seconds(engine, *job))
        times = " | ".join(f"{best[engine]:.3f}" for engine in engines)
        print(f"| {title} | {times} | {min(best[peer] for peer in PEERS) / best['stook']:.1f} |", flush=True)


if __name__ == "__main__":
    main()
