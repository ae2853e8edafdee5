"""Each output format, read back by another program."""

import datetime as dt
import gzip
import json
import signal
import subprocess
import time
from decimal import Decimal

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command import STOOK, fails, query, rows, run

MANY = "SELECT i, 'row ' || i AS s, [i] AS l FROM range(600000) t(i) ORDER BY i"
MANY_ROWS = {"i": list(range(600000))}


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("a.parquet", pq.read_table),
        ("a.arrow", lambda path: pa.ipc.open_file(path).read_all()),
        ("a.arrows", lambda path: pa.ipc.open_stream(path).read_all()),
        *[
            (name, lambda path: duckdb.sql(f"FROM '{path}'").to_arrow_table())
            for name in ["a.csv", "a.tsv", "a.json", "a.jsonl", "a.csv.gz", "a.csv.zst"]
        ],
    ],
)
def test_a_file_gets_every_row_in_order(name, read, tmp_path):
    done = run("--threads=3", "-o", tmp_path / name, MANY)
    assert (done.returncode, done.stdout, [path.name for path in tmp_path.iterdir()]) == (0, b"", [name])
    assert read(str(tmp_path / name)).select(["i"]).to_pydict() == MANY_ROWS


@pytest.mark.parametrize("output", ["csv", "tsv"])
@pytest.mark.parametrize("columns", ["*", "s"])
def test_csv_reads_back_given_its_types(output, columns, tmp_path):
    texts = ["", None, "NA", " a;b ", "a;b", 'say "hi"', "two\r\nlines", "007", "a,\tb", None]
    table = pa.table(
        {
            "s": pa.array(texts, pa.large_string()),
            "x": [0.1, float("inf"), 5e-324, None, -0.0] * 2,
            "d": pa.array([Decimal("-1.50")] * 9 + [None], pa.decimal128(9, 2)),
            "t": [dt.datetime(9999, 1, 2, 3, 4, 5, 6)] * 9 + [None],
            "b": pa.array([b"\0\xff", b"", None, b"x", None] * 2, pa.large_binary()),
        }
    )
    table = pa.concat_tables([table, table.take(pa.array([None], pa.int8()))])
    pq.write_table(table, tmp_path / "t")
    written = run("--format", output, f"SELECT {columns} FROM '{tmp_path}/t'").stdout
    types = ["VARCHAR", "DOUBLE", "DECIMAL(9,2)", "TIMESTAMP", "BLOB"][: 5 if columns == "*" else 1]
    assert query(f"FROM read_csv('/dev/stdin', types = {types})", input=written) == table.select(
        range(len(types))
    )


def test_json_keeps_nulls_and_names_what_it_has_no_number_for():
    sql = "SELECT x, {'a': [1.50]} AS o FROM (VALUES (1e0), ('nan'::DOUBLE), (NULL)) t(x)"
    expected = [{"x": x, "o": {"a": [1.5]}} for x in [1.0, "NaN", None]]
    assert json.loads(run("--format=json", sql).stdout) == expected
    assert json.loads(run("--format=json", sql + " WHERE false").stdout) == []


def test_markdown_has_no_markup_of_the_data():
    done = run("--format=markdown", """SELECT '<b>|*x*' || chr(10) || '[a](b)' AS "a|b", 1 AS n""")
    assert done.stdout.decode() == "| a\\|b | n |\n|---|--:|\n| &lt;b&gt;\\|\\*x\\*\\\\n\\[a\\](b) | 1 |\n"


def test_a_workbook_has_no_formula_and_rounds_no_number(tmp_path):
    values = "'=1+1', 1.50, 9007199254740993, DATE '2024-01-02', DATE '1850-01-01', true, NULL, 'nan'::DOUBLE"
    assert run("-o", tmp_path / "a.xlsx", f"SELECT {values}").returncode == 0
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active[2]
    expected = ["=1+1", 1.5, "9007199254740993", dt.datetime(2024, 1, 2), "1850-01-01", True, None, "NaN"]
    assert ([cell.value for cell in cells], cells[0].data_type) == (expected, "s")
    assert "at most 1048575 rows" in fails("-o", tmp_path / "a.xlsx", "SELECT NULL FROM range(1048576)")


def test_a_file_is_replaced_only_when_the_result_is_whole(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("old")
    path.chmod(0o640)
    assert "zero" in fails("--threads=1", "-o", path, "SELECT 1 // (500000 - i) FROM range(600000) t(i)")
    with subprocess.Popen([STOOK, "-o", path, "FROM range(1000000000000)"]) as process:
        while len(list(tmp_path.iterdir())) == 1:
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")
    run("-o", path, "SELECT 1 AS n")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("n\n1\n", 0o640)
    assert run("-o", tmp_path / "a.what", "SELECT 1").returncode == 2
    assert f"'{tmp_path}/none/a.csv': No such file" in fails("-o", tmp_path / "none/a.csv", "SELECT 1")


def test_copy_writes_files_and_partitions(tmp_path):
    assert rows(query(f"COPY (SELECT 1 AS n) TO '{tmp_path}/a.csv.gz' (HEADER, DELIMITER ',');")) == [(1,)]
    assert gzip.decompress((tmp_path / "a.csv.gz").read_bytes()) == b"n\n1\n"
    source = (
        "SELECT ['../x', 'NULL', NULL, 'a=b c'][i % 4 + 1] AS Key, i % 2 AS odd, i FROM range(90000) t(i)"
    )
    copy = f"COPY ({source}) TO '{tmp_path}/lake' (FORMAT parquet, PARTITION_BY (key, odd)"
    assert rows(query(copy + ")")) == [(90000,)]
    assert "OVERWRITE" in fails(copy + ")")
    assert rows(query(copy + ", OVERWRITE)")) == [(90000,)]
    assert query(f"SELECT key, odd, i FROM '{tmp_path}/lake' ORDER BY i") == query(
        source + " ORDER BY i"
    ).cast(pa.schema({"Key": pa.large_string(), "odd": pa.int64(), "i": pa.int64()}))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv.gz", "lake"]
    assert len(list(tmp_path.glob("lake/Key=*/odd=*/*.parquet"))) == 4


def test_a_chart_has_bars_to_scale():
    sql = "FROM (VALUES ('up', 60), ('half', 30), ('down', -7), ('none', NULL)) t(k, n)"
    bars = [line.count("█") for line in run("--chart", sql).stdout.decode().splitlines()[2:]]
    assert bars == [60, 30, 7, 0]
    assert "labels" in fails("--chart", "SELECT 'a', 'b'")


def test_a_script_runs_in_order_and_its_errors_name_their_line(tmp_path):
    script = (
        "CREATE VIEW v AS SELECT 'é;' AS Word; -- a note; more\nSELECT word FROM v;\n\nSELECT wrod FROM v;"
    )
    (tmp_path / "a.sql").write_text(script)
    done = run("-f", tmp_path / "a.sql")
    assert (done.returncode, done.stdout.decode()) == (1, "word\né;\n")
    assert done.stderr.decode().splitlines() == [
        "stook: there is no column 'wrod'; did you mean 'word'?",
        "line 4: SELECT wrod FROM v",
        "               ^",
    ]


def test_completions_come_from_the_options():
    assert b"--memory-limit" in run("--completions", "bash").stdout


def test_a_view_does_not_trust_the_footer_of_a_file_that_was_replaced(tmp_path):
    copy = f"COPY (SELECT {{}} AS v) TO '{tmp_path}/a.parquet'"
    done = run(f"{copy.format(1)}; CREATE VIEW w AS FROM '{tmp_path}'; {copy.format(2)}; FROM w WHERE v = 2")
    assert done.returncode == 1 and b"it changed after" in done.stderr


def test_json_from_copy_reads_back_and_parquet_names_what_it_cannot_hold(tmp_path):
    run(f"COPY (SELECT 1 AS a) TO '{tmp_path}/a.json'")
    assert rows(query(f"FROM '{tmp_path}/a.json'")) == [(1,)]
    assert "'span' is an INTERVAL" in fails("SELECT INTERVAL 1 DAY AS span", "-o", tmp_path / "a.parquet")
