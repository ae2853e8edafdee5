"""Times stook-cluster beside Ballista's own operators, each on two executors of one thread, and beside
the stook command on two threads. It needs Linux, and a temporary folder that is on a disk."""

import argparse
import contextlib
import glob
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from compare import STOOK, data_files, stook_command
from workloads import WORKLOADS

CLUSTER = f"{STOOK}-cluster"
STOCK = str(STOOK.parent / "examples" / "stock")
PORT = 50150
# Ballista's default is 16. It gets whichever is quicker.
STOCK_PARTITIONS = (2, 16)

Process = subprocess.Popen[bytes]


@contextlib.contextmanager
def running(commands: list[list[str]]) -> Iterator[list[Process]]:
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    time.sleep(2)
    try:
        yield processes
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()


def written(processes: list[Process]) -> int:
    """The bytes that they have written to files."""
    lines = [line for it in processes for line in Path(f"/proc/{it.pid}/io").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith("write_bytes"))


def measure(command: list[str], processes: list[Process]) -> tuple[float, int]:
    """The time of the whole process, and the bytes of its shuffle and result."""
    before, start = written(processes), time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start, written(processes) - before


def answer(command: list[str]) -> pa.Table:
    table = pa.ipc.open_stream(subprocess.check_output(command)).read_all()
    return table.sort_by(table.schema.names[0])


def report(title: str, sql: str, files: str, folder: str, runs: int) -> None:
    local, address = stook_command(sql, files, 2), f"--scheduler=127.0.0.1:{PORT}"
    executor = [CLUSTER, "executor", address, "--threads=1", f"--temp-dir={folder}"]
    with running([[CLUSTER, "scheduler", f"--port={PORT}"], executor, executor]) as processes:
        query = [CLUSTER, "query", address, f"--table=t={files}", "--format=arrow", sql]
        # In turns, since the machine's speed drifts by more than they differ.
        turns = [(measure(local, []), measure(query, processes)) for _ in range(runs)]
        results = {"stook": min(it[0] for it in turns), "stook-cluster": min(it[1] for it in turns)}
        if not answer(query).equals(answer(local)):
            sys.exit(f"{title}: the cluster's answer differs from the local one")
    executors = [
        [STOCK, "executor", str(PORT), str(it), str(it + 1), f"{folder}/{it}"] for it in (PORT + 1, PORT + 3)
    ]
    with running([[STOCK, "scheduler", str(PORT)], *executors]) as processes:
        queries = [[STOCK, "query", str(PORT), str(count), files, sql] for count in STOCK_PARTITIONS]
        results["Ballista"] = min(measure(query, processes) for query in runs * queries)
    for engine, (seconds, size) in results.items():
        print(f"| {title} | {engine} | {seconds:.2f} | {size / 1e6:,.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="the best of this many counts")
    parser.add_argument("--stations", help="a glob of 100M rows, in place of the generated ones")
    parser.add_argument("--visits", help="a glob of files with a user_id, in place of the generated ones")
    arguments = parser.parse_args()
    stations, visits = WORKLOADS["412 stations"], WORKLOADS["visits by user"]
    print("| Workload | Engine | Seconds | MB shuffled |\n|---|---|--:|--:|")
    with tempfile.TemporaryDirectory() as linked, tempfile.TemporaryDirectory() as folder:
        for index, file in enumerate(
            10 * glob.glob(arguments.stations or data_files(stations.data_set, 1, 1))
        ):
            Path(linked, f"{index}.parquet").symlink_to(Path(file).resolve())
        report("412 stations, 1B rows", stations.sql, f"{linked}/*.parquet", folder, arguments.runs)
        report(
            "visits by user, 40M rows",
            visits.sql,
            arguments.visits or data_files(visits.data_set, 1, 1),
            folder,
            arguments.runs,
        )


if __name__ == "__main__":
    main()
