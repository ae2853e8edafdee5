"""Times the stook command beside its peers, checks its answers against DuckDB's, and prints a table."""

import argparse
import fnmatch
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
import pyarrow.parquet as pq
from peers import PEERS
from workloads import COPIED_COLUMNS, COPIES, WORKLOADS, Workload

HERE = Path(__file__).resolve().parent
STOOK = HERE.parent / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "stook"
# A peer that takes this many times as long as the fastest is not run again.
CONTENDER = 1.5


def data_files(name: str, scale: float, seed: int) -> str:
    folder = HERE / "data" / f"{name}-{scale:g}-{seed}"
    if not folder.exists():
        partial = folder.with_name(folder.name + "-partial")
        shutil.rmtree(partial, ignore_errors=True)
        generate.write(name, partial, scale, seed)
        partial.rename(folder)
    return str(folder / "*.parquet")


def files_of(workload: Workload, scale: float, seed: int) -> str:
    files = data_files(workload.data_set, scale, seed)
    if not workload.copy:
        return files
    folder = Path(files).parent
    path = folder.with_name(f"{folder.name}-{workload.copy}")
    if not path.exists():
        partial = path.with_suffix(".partial")
        COPIES[workload.copy](pq.read_table(folder, columns=COPIED_COLUMNS), partial)
        partial.rename(path)
    return str(path)


def stook_command(sql: str, files: str, threads: int, output: str = "") -> list[str]:
    return [str(STOOK), f"--threads={threads}", f"--table=t={files}", output or "--format=arrow", sql]


def seconds(engine: str, workload: Workload, files: str, threads: int) -> float:
    """One run in a new process. For stook that is the whole process; a peer's start-up is left out.
    A peer that cannot run the workload takes for ever."""
    output = workload.output and f"--output={HERE}/data/result.{workload.output}"
    if engine == "stook":
        start = time.perf_counter()
        subprocess.run(
            stook_command(workload.sql, files, threads, output), stdout=subprocess.DEVNULL, check=True
        )
        return time.perf_counter() - start
    command = [sys.executable, str(HERE / "peers.py"), engine, workload.sql, files, str(threads), output]
    done = subprocess.run([word for word in command if word], capture_output=True)
    return float(done.stdout) if done.returncode == 0 else math.inf


def same(field: pa.Field) -> str:
    a, b = f"a.{field.name}", f"b.{field.name}"
    equal = f"{a} IS NOT DISTINCT FROM {b}"
    # DuckDB's float sums are not exact.
    close = f"coalesce(abs({a} - {b}) <= 1e-9 * (1 + abs({b})), {equal})"
    return close if field.type == pa.float64() else equal


def is_right(sql: str, files: str, original: str, threads: int) -> bool:
    ours = pa.ipc.open_stream(subprocess.check_output(stook_command(sql, files, threads))).read_all()
    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    connection.register("ours", ours)
    pairs = " AND ".join(same(field) for field in ours.schema)
    connection.execute(f"CREATE TABLE theirs AS WITH t AS (FROM '{original}') {sql}")
    counts = f"SELECT count(*), (SELECT count(*) FROM theirs b SEMI JOIN ours a ON {pairs}) FROM theirs"
    return bool(connection.execute(counts).fetchone() == (len(ours), len(ours)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="patterns of the workloads to run")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of rows")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3, help="the best of this many counts")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()

    engines, threads = [*PEERS, "stook"], arguments.threads
    print(f"| Workload | {' | '.join(engines)} | Fastest peer / stook |\n|---{'|--:' * (len(engines) + 1)}|")
    for title, workload in WORKLOADS.items():
        if not any(fnmatch.fnmatch(title, name) for name in arguments.names):
            continue
        files = files_of(workload, arguments.scale, arguments.seed)
        if not is_right(
            workload.sql, files, data_files(workload.data_set, arguments.scale, arguments.seed), threads
        ):
            sys.exit(f"{title}: the answer differs from DuckDB's")
        best, running = dict.fromkeys(engines, math.inf), engines
        # In turns, so that all engines meet the same moods of the machine.
        for _ in range(arguments.runs):
            best |= {it: min(best[it], seconds(it, workload, files, threads)) for it in running}
            fastest = min(best[peer] for peer in PEERS)
            running = [it for it in engines if it == "stook" or best[it] < CONTENDER * fastest]
        times = " | ".join(f"{best[engine]:.3f}".replace("inf", "cannot") for engine in engines)
        print(f"| {title} | {times} | {fastest / best['stook']:.1f} |", flush=True)


if __name__ == "__main__":
    main()
