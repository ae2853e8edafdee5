"""Queries past the memory limit, and what can go wrong with their spill files."""

import contextlib
import os
import resource
import signal
import stat
import subprocess
import time
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from command import STOOK, fails, query, rows

LIMIT = "--memory-limit=20MB"
SPILLING = "SELECT i * 7919, count(*) FROM range({}) t(i) GROUP BY 1"
ENDLESS = SPILLING.format(10**12)

linux = pytest.mark.skipif(not os.path.exists("/proc/self/fd"), reason="finds the spill files through /proc")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("memory") / "t.parquet"
    columns = (
        "i, hash(i) % 500000 AS k, i % 2 AS half, hash(i + 1) % 100000 / 8 AS x, md5((i // 2)::TEXT) AS s"
    )
    duckdb.sql(f"COPY (SELECT {columns} FROM range(1500000) t(i)) TO '{path}'")
    return path


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT s, count(*), sum(x) FROM t GROUP BY s",
        "SELECT s, k, [half], min(i) FROM t GROUP BY ALL",
        "SELECT k % 9, count(DISTINCT s), sum(DISTINCT k), count(*) FROM t GROUP BY 1",
        "SELECT k, median(x), max(s), arg_max(s, i), max(i, 2), list(i ORDER BY s, i) FROM t GROUP BY k",
        "SELECT k, string_agg(s, ',' ORDER BY i) FROM t GROUP BY k",
        "SELECT half, median(x), quantile_disc(k, [0, 0.3, 1]), count(DISTINCT s) FROM t GROUP BY half",
        "SELECT quantile_disc(s, [0.9, 0.1]), quantile_cont(i, 0.123), mode(least(i, 1400000)) FROM t",
        "SELECT if(i % 10 = 0, k, NULL), median(x), sum(x) FROM t GROUP BY 1",
        "SELECT half, md5(string_agg(left(s, 1), '' ORDER BY s, i)) FROM t GROUP BY half",
        "SELECT s, i FROM t ORDER BY s DESC, i OFFSET 1499990",
    ],
)
def test_the_answer_past_the_limit_is_duckdbs(sql, data, tmp_path):
    ours = query(sql, f"--table=t={data}", LIMIT, f"--temp-dir={tmp_path}")
    theirs = duckdb.sql(f"WITH t AS (FROM '{data}') {sql}")
    names = [f"c{index}" for index in range(ours.num_columns)]
    assert len(ours) == len(theirs) == len(theirs.intersect(duckdb.from_arrow(ours.rename_columns(names))))
    assert not list(tmp_path.iterdir())
    # The query does need the disk.
    assert "spill file" in fails(sql, f"--table=t={data}", LIMIT, f"--temp-dir={tmp_path}/none")


def test_an_aggregate_of_datafusions_spills_too(data):
    sql = "SELECT sum(second) FROM (SELECT {} AS second FROM t GROUP BY k)"
    ours = query(sql.format("nth_value(i, 2 ORDER BY i)"), f"--table=t={data}", LIMIT)
    assert rows(ours) == duckdb.sql(f"WITH t AS (FROM '{data}') {sql.format('min(i, 2)[2]')}").fetchall()


def test_what_cannot_fit_says_so(data):
    table = f"--table=t={data}"
    assert "a single value of string_agg is larger" in fails("SELECT string_agg(s, '') FROM t", table, LIMIT)
    assert "a join needs more memory" in fails("SELECT count(*) FROM t JOIN t u USING (s)", table, LIMIT)


def test_a_full_disk_is_an_error(tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000, 5_000_000))

    message = fails(
        ENDLESS, LIMIT, f"--temp-dir={tmp_path}", preexec_fn=limit_file_size, restore_signals=False
    )
    assert f"cannot write a spill file in '{tmp_path}'" in message


@contextlib.contextmanager
def spilling(sql, folder):
    """A running query, and one of its spill files once that has some size."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([STOOK, LIMIT, f"--temp-dir={folder}", "--format=arrow", sql], **pipes) as process:
        try:
            while process.poll() is None:
                with contextlib.suppress(FileNotFoundError):
                    files = Path(f"/proc/{process.pid}/fd").iterdir()
                    ours = [it for it in files if str(folder) in os.readlink(it) and it.stat().st_size > 5e6]
                    if ours:
                        break
                time.sleep(0.002)
            yield process, ours[0]
        finally:
            process.kill()


@linux
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_spill_files_are_private_and_go_with_the_process(stop, tmp_path):
    with spilling(ENDLESS, tmp_path) as (process, file):
        assert file.stat().st_nlink == 0 and not file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
        process.send_signal(stop)
        assert process.wait(30) == -stop
    assert not list(tmp_path.iterdir())


@linux
@pytest.mark.parametrize(
    "harm", [lambda file: file.write(b"\x55" * 4_000_000), lambda file: file.truncate(9)]
)
def test_a_damaged_spill_file_is_an_error_and_no_short_result(harm, tmp_path):
    # Nothing reads the result yet, so the query cannot end before the harm is done.
    with spilling(SPILLING.format(10**7), tmp_path) as (process, path):
        with open(path, "r+b") as file:
            harm(file)
        output, message = process.communicate()
        assert process.returncode == 1 and b"cannot read a spill file" in message and b"damaged" in message
        with pytest.raises((pa.ArrowInvalid, OSError)):
            pa.ipc.open_stream(output).read_all()
