"""The stook-cluster command. The SQL cases run on a cluster in its own crate."""

import os
import re
import signal
import socket
import time
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from cluster import PROGRAM, Cluster
from command import fails, query, rows, run
from differential import SEEDS, check_seed

ROWS = 1_500_000
# About a second of work for each executor, with no need for a large file.
SLOW = "SELECT count(*), sum(n) FROM (SELECT k, count(*) n FROM t WHERE {} <> '' GROUP BY k)".format(
    "md5(md5(md5(md5(md5(md5(md5(md5(i::TEXT))))))))"
)
ENDLESS = "SELECT a.k % 7, count(*) FROM t a JOIN t b ON a.half = b.half GROUP BY 1"

linux = pytest.mark.skipif(not os.path.exists("/proc/self/stat"), reason="watches processes through /proc")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "t.parquet"
    columns = (
        "i, hash(i) % 500000 AS k, i % 2 AS half, md5((i // 2)::TEXT) AS s,"
        " (hash(i + 1) % 100000 - 50000.0) * 10 ** (i % 37 - 18) AS x"
    )
    duckdb.sql(f"COPY (SELECT {columns} FROM range({ROWS}) t(i)) TO '{path}' (ROW_GROUP_SIZE 400000)")
    return f"--table=t={path}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("shuffle"), executors=3) as cluster:
        yield cluster


def eventually(holds, seconds=10):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def assert_local_answer(sql, *arguments, on):
    theirs, ours = query(sql, *arguments), query(sql, *arguments, **on.options)
    order = [(name, "ascending") for name in ours.schema.names[:2] if not pa.types.is_list(ours[name].type)]
    assert ours.equals(theirs) or ours.sort_by(order).equals(theirs.sort_by(order))


@pytest.mark.parametrize("seed", SEEDS)
def test_answers_are_duckdbs(seed, tmp_path, cluster):
    check_seed(seed, tmp_path, lambda *arguments: query(*arguments, **cluster.options))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT k % 1000 AS g, sum(x), avg(x), min(s), median(x), count(DISTINCT s) FROM t GROUP BY 1",
        "SELECT sum(x), count(*), approx_count_distinct(s), arg_max(s, i), mode(least(i, 9)) FROM t",
        "SELECT half, count(DISTINCT k), sum(DISTINCT k) FROM t GROUP BY half",
        "SELECT half, k % 3 AS g, count(*) FROM t WHERE s = '' GROUP BY ROLLUP (1, 2)",
        "SELECT k, count(*) AS n FROM t GROUP BY k ORDER BY n DESC, k LIMIT 20 OFFSET 3",
        "SELECT count(*), sum(b.i) FROM t a FULL JOIN t b ON a.k = b.i AND b.half = 1",
        "SELECT n, count(i) FROM range(3) r(n) LEFT JOIN t ON i * 2 < n GROUP BY n",
        "SELECT n, count(i) FROM t RIGHT JOIN range(3) r(n) ON i * 2 < n GROUP BY n",
        "SELECT n FROM range(499990, 500010) r(n) WHERE n NOT IN (SELECT k FROM t)",
        "SELECT count(*) FROM t WHERE i NOT IN (SELECT k FROM t)",
        "SELECT count(*) FROM range(9) r(n) WHERE n - 5 NOT IN (SELECT nullif(i, 1400000) FROM t)",
        "FROM (VALUES (1), (2), (3)) LIMIT 1",
        "SELECT count(*), min(n) FROM (FROM t WHERE i % 7 = 0), range(5, 8) r(n)",
        "SELECT count(*) FROM t WHERE x > (SELECT avg(x) FROM t WHERE k < (SELECT max(k) // 2 FROM t))",
        "SELECT k, n, rank() OVER (ORDER BY n) FROM (SELECT k, count(*) n FROM t WHERE k < 99 GROUP BY k)",
        "SELECT count(*) FROM (SELECT k FROM t UNION ALL SELECT 1 UNION ALL SELECT max(k) FROM t)",
        "SELECT sum(k), count(*) FROM (SELECT k FROM t UNION ALL FROM range(5) UNION ALL FROM (VALUES (7)))",
        "SELECT i FROM t ORDER BY s, i OFFSET 1499000",
        "FROM t LIMIT 3",
    ],
)
def test_answers_are_the_local_ones_to_the_bit(sql, table, cluster):
    assert_local_answer(sql, table, on=cluster)


def metrics(sql, table, cluster, operator):
    report = run(f"EXPLAIN ANALYZE {sql}", table, **cluster.options).stdout.decode()
    line = next(line for line in report.splitlines() if operator in line)
    units = {"": 1, "K": 1e3, "M": 1e6, "B": 1e9}
    return {name: float(it) * units[unit] for name, it, unit in re.findall(r"(\w+)=([\d.]+) ?([KMB]?)", line)}


def test_executors_run_our_scan_and_our_steps(table, cluster):
    sql = "SELECT half, count(*) FROM t GROUP BY half"
    assert metrics(sql, table, cluster, "StookScan")["output_rows"] == ROWS
    assert metrics("SELECT k FROM t UNION ALL SELECT 1", table, cluster, "Union")["output_rows"] >= ROWS
    partial, final = (metrics(sql, table, cluster, f"step={step}") for step in ("Partial", "Final"))
    assert (partial["direct_rows"], partial["output_rows"], final["groups"]) == (ROWS, 3 * 2, 2)


def test_under_a_limit_the_partial_step_flushes_and_the_final_one_spills(table, tmp_path):
    sql = "SELECT if(i % 3 = 0, 'hot', s) AS s, count(*), sum(x) FROM t GROUP BY 1"
    with Cluster(tmp_path, arguments=["--memory-limit=20MB"]) as cluster:
        partial, final = (metrics(sql, table, cluster, f"step={step}") for step in ("Partial", "Final"))
        # A worker has 17 partitions here, and hands them on several times.
        assert partial["partitions"] > 4 * 17 and partial["output_rows"] < ROWS * 2 / 3
        assert final["spilled_bytes"] > 0
        # The client has no room for the result either.
        assert_local_answer(sql, table, "--memory-limit=20MB", on=cluster)
        assert_local_answer("SELECT half, median(x), count(*) FROM t GROUP BY half", table, on=cluster)
        assert_local_answer("SELECT count(DISTINCT s) FROM t", table, on=cluster)


def test_a_lake_whose_schema_drifts(tmp_path, cluster):
    for index in range(300):
        folder = tmp_path / f"day={index % 3 or '__HIVE_DEFAULT_PARTITION__'}"
        folder.mkdir(exist_ok=True)
        # Not one of the files that are sampled.
        wide = {"v": pa.array([2**40]), "extra": ["new"]}
        pq.write_table(
            pa.table(wide if index == 4 else {"v": pa.array([index], pa.int32())}), folder / str(index)
        )
    source = f"read_parquet('{tmp_path}', filename = true)"
    assert_local_answer(f"SELECT day, sum(v), max(filename) FROM {source} GROUP BY day", on=cluster)
    assert_local_answer(f"SELECT count(extra), count(*) FROM {source} WHERE day = 1", on=cluster)
    assert_local_answer(f"SELECT count(*) FROM {source} WHERE day = 9", on=cluster)


def test_formats_paths_and_output(tmp_path, cluster):
    numbers = pa.table({"v": range(200_000)})
    pa.orc.write_table(numbers, tmp_path / "a.orc")
    with pa.ipc.new_file(tmp_path / "a.arrow", numbers.schema) as writer:
        writer.write(numbers)
    for name in ("a.orc", "a.arrow"):
        run("-o", "sum.csv", f"SELECT sum(v) AS s FROM '{name}'", cwd=tmp_path, check=True, **cluster.options)
        assert (tmp_path / "sum.csv").read_text() == f"s\n{sum(range(200_000))}\n"
    (tmp_path / "a.jsonl").write_text('{"v": 1}\n')
    assert "CSV cannot run on a cluster" in fails("FROM 'sum.csv'", cwd=tmp_path, **cluster.options)
    assert "JSON Lines cannot run on a cluster" in fails("FROM 'a.jsonl'", cwd=tmp_path, **cluster.options)
    assert "not pipes" in fails("FROM stdin", input=(tmp_path / "a.arrow").read_bytes(), **cluster.options)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT half, sum(i + 9000000000000000) FROM t GROUP BY 1", "stook: sum overflow: the total"),
        ("SELECT max(s::INT) FROM t", "stook: Cast error: Cannot cast string '"),
        ("SELECT i FROM t ORDER BY i LIMIT 2 OFFSET 4294967296", "2^32 rows or more cannot run"),
        ("SELECT (SELECT i FROM t WHERE i < 2)", "more than one row"),
        ("SELECT sum(i) FILTER (half = 1) OVER () FROM t", "FILTER in a window cannot run on a cluster"),
        ("SELECT lag(i) IGNORE NULLS OVER (ORDER BY i) FROM t", "IGNORE NULLS in a window cannot run"),
        ("WITH RECURSIVE r AS (SELECT 1 n UNION SELECT n FROM r) FROM r", "WITH RECURSIVE cannot run"),
        (f"SELECT {' + '.join('i' * 200)} FROM t", "nests so deeply cannot run"),
    ],
)
def test_errors_name_their_cause(sql, message, table, cluster):
    assert message in fails(sql, table, **cluster.options)
    eventually(lambda: not cluster.jobs())


@pytest.mark.parametrize("stage", [1, 2])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_executor_costs_no_rows(stage, how, table, tmp_path):
    # In the second stage the other executor finishes its part, which must not count twice.
    sql = SLOW if stage == 1 else SLOW.replace("count(*), sum(n)", "max(md5(repeat(k::TEXT, 150))), sum(n)")
    with Cluster(tmp_path) as cluster:
        client = cluster.begin(sql, table)
        eventually(lambda: len(list(tmp_path.glob(f"*/*/{stage}"))) == 2, 30)
        time.sleep(0.15)
        cluster.executors[0].send_signal(how)
        assert client.poll() is None
        assert client.communicate(timeout=60) == (run(sql, table).stdout.decode(), "")
        # The next executor removes what the dead one left.
        cluster.executors[0].kill()
        cluster.executors[0].wait()
        cluster.add_executor()
        eventually(lambda: not cluster.jobs())


def cpu_ticks(process):
    return sum(map(int, Path(f"/proc/{process.pid}/stat").read_text().rsplit(")")[-1].split()[11:13]))


@linux
def test_ctrl_c_cancels_the_job(table, tmp_path):
    def are_idle():
        before = sum(map(cpu_ticks, cluster.executors))
        time.sleep(0.3)
        return sum(map(cpu_ticks, cluster.executors)) - before < 3

    with Cluster(tmp_path) as cluster:
        client = cluster.begin(ENDLESS, table)
        eventually(lambda: any(tmp_path.glob("*/*/3")), 30)
        assert not are_idle()
        job = cluster.jobs()[0]
        client.send_signal(signal.SIGINT)
        assert client.wait(timeout=10) == -signal.SIGINT
        eventually(are_idle)
        eventually(lambda: not cluster.jobs())
        # What a late task writes goes too.
        job.mkdir()
        eventually(lambda: not cluster.jobs())
        assert rows(query("SELECT count(*) FROM t", table, **cluster.options)) == [(ROWS,)]
        for executor in cluster.executors:
            executor.terminate()
            assert executor.wait(timeout=10) == 0
        assert not list(tmp_path.iterdir())


def test_a_lost_scheduler_is_a_clear_error(table, tmp_path):
    with Cluster(tmp_path, executors=1) as cluster:
        client = cluster.begin(ENDLESS, table)
        eventually(cluster.jobs)
        cluster.scheduler.kill()
        assert f"lost the scheduler at {cluster.address}" in client.communicate(timeout=30)[1]
        assert f"cannot reach the scheduler at {cluster.address}" in fails("SELECT 1", **cluster.options)
        assert f"lost the scheduler at {cluster.address}" in cluster.executors[0].communicate(timeout=30)[1]
        assert not list(tmp_path.iterdir())


@linux
def test_every_port_is_on_loopback(cluster):
    for process, count in ((cluster.scheduler, 1), (cluster.executors[0], 2)):
        own = {os.readlink(path) for path in Path(f"/proc/{process.pid}/fd").iterdir() if path.exists()}
        tables = [path.read_text() for path in Path(f"/proc/{process.pid}/net").glob("tcp*")]
        sockets = [line.split() for text in tables for line in text.splitlines()[1:]]
        listening = [it[1].split(":")[0] for it in sockets if it[3] == "0A" and f"socket:[{it[9]}]" in own]
        assert listening == ["0100007F"] * count


def test_wrong_calls():
    assert b"expected HOST:PORT" in run("executor", "--scheduler=host", program=[PROGRAM]).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen on" in fails("scheduler", f"--port={taken.getsockname()[1]}", program=[PROGRAM])
