"""Times queries under a memory limit, beside the peers that have one, and prints a table."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import pyarrow as pa
from compare import HERE, data_files, stook_command

WORKLOADS = {
    "unique keys": "SELECT event_id, count(*) FROM t GROUP BY 1",
    "every URL": "SELECT url, count(*), sum(revenue) FROM t GROUP BY 1",
    "distinct counts by region": (
        "SELECT region, count(DISTINCT user_id), count(DISTINCT url) FROM t GROUP BY 1"
    ),
    "median and text by user": "SELECT user_id, median(latency_ms), max(url) FROM t GROUP BY 1",
    "two huge groups": "SELECT region % 2, median(revenue), count(DISTINCT user_id) FROM t GROUP BY 1",
    "ordered string_agg": "SELECT ip, string_agg(phrase, ',' ORDER BY event_id) FROM t GROUP BY 1",
}
# ClickHouse's median is approximate, and its string_agg takes no ORDER BY.
CLICKHOUSE_SPELLINGS = {
    "median(": "medianExact(",
    "string_agg(phrase, ',' ORDER BY event_id)": (
        "arrayStringConcat(arraySort((text, id) -> id, groupArray(phrase), groupArray(event_id)), ',')"
    ),
}


def measure(command: list[str], timeout: int, is_timed_inside: bool = False) -> tuple[float, int] | str:
    """The seconds and the peak resident megabytes of one run, or why there are none."""
    with tempfile.TemporaryDirectory() as folder:
        report, start = Path(folder, "peak"), time.perf_counter()
        # A child of this process would count our memory as its own.
        measured = ["time", "-f%M", f"-o{report}", "timeout", str(timeout), *command]
        out = subprocess.PIPE if is_timed_inside else subprocess.DEVNULL
        done = subprocess.run(measured, stdout=out, stderr=subprocess.PIPE, cwd=folder)
        if done.returncode:
            print(done.stderr.decode().strip()[-300:], file=sys.stderr)
            return f"over {timeout} s" if done.returncode == 124 else "fails"
        seconds = float(done.stdout) if is_timed_inside else time.perf_counter() - start
        return seconds, int(report.read_text()) * 1024 // 10**6


def digest(command: list[str]) -> object:
    """The number of rows and the sum of their hashes."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        connection = duckdb.connect()
        connection.execute("SET enable_progress_bar = false")
        connection.register("result", pa.ipc.open_stream(process.stdout))
        return connection.execute("SELECT count(*), sum(hash(result)) FROM result").fetchone()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of rows")
    parser.add_argument("--files", help="a glob of Parquet files with the web log's columns")
    parser.add_argument("--limit", type=int, default=512, help="in megabytes")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--timeout", type=int, default=60, help="in seconds, for each run")
    arguments = parser.parse_args()
    files = os.path.abspath(arguments.files or data_files("web_log", arguments.scale, 1))
    limit = str(arguments.limit * 10**6)

    print("| Query | stook, no limit | stook | DuckDB | ClickHouse |\n|---|--:|--:|--:|--:|")
    for title in arguments.workloads:
        sql = spelled = WORKLOADS[title]
        free = stook_command(sql, files, arguments.threads)
        limited = [*free, f"--memory-limit={limit}"]
        if digest(limited) != digest(free):
            sys.exit(f"{title}: the answer differs under the limit")
        runs = [measure(command, arguments.timeout) for command in (free, limited)]
        for ours, theirs in CLICKHOUSE_SPELLINGS.items():
            spelled = spelled.replace(ours, theirs)
        for peer, text in (("duckdb", sql), ("clickhouse", spelled)):
            command = [
                sys.executable,
                str(HERE / "peers.py"),
                peer,
                text,
                files,
                str(arguments.threads),
                limit,
            ]
            runs.append(measure(command, arguments.timeout, is_timed_inside=True))
        cells = (run if isinstance(run, str) else f"{run[0]:.2f} s, {run[1]:,} MB" for run in runs)
        print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
