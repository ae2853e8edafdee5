"""The command as a shell sees it."""

import os
import pty
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command import STOOK, fails, query, rows, run

MANY_ROWS = "SELECT i, count(*) FROM range(1000000) t(i) GROUP BY i"


def on_terminal(*arguments):
    ours, theirs = pty.openpty()
    done = run(*arguments, stdout=theirs)
    os.write(theirs, b"$")
    shown = os.read(ours, 4096)
    while not shown.endswith(b"$"):
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    return done, shown[:-1].decode().replace("\r\n", "\n")


def test_tables_are_files_folders_or_globs(tmp_path):
    for name in "ab":
        pq.write_table(pa.table({"v": [1, 2]}), tmp_path / f"{name}=.parquet")
    tables = [f"--table=One={tmp_path}/a=.parquet", f"--table=dir={tmp_path}", f"--table=g={tmp_path}/b*"]
    result = query("SELECT (SELECT sum(v) FROM one), (SELECT sum(v) FROM DIR), sum(v) FROM g", *tables)
    assert rows(result) == [(3, 6, 3)]


def test_csv_keeps_null_apart_from_empty_text():
    done = run("""SELECT NULL AS a, '' AS "b,", 'say "hi"' AS c, 'x' || chr(10) || 'y' AS d, 1.50 AS e""")
    assert done.stdout == b'a,"b,",c,d,e\n,"","say ""hi""","x\ny",1.50\n'


def test_a_result_with_no_rows_keeps_its_columns():
    sql = "SELECT i AS n FROM range(0) t(i) GROUP BY i"
    assert run(sql).stdout == b"n\n"
    assert run("--format=table", sql).stdout == b"n\n-\n(0 rows)\n"
    assert query(sql).schema.names == ["n"]


def test_a_table_holds_every_row():
    lines = run("--format=table", "SELECT * FROM range(25000) ORDER BY 1").stdout.decode().splitlines()
    assert [int(line) for line in lines[2:-1]] == list(range(25000))


def test_a_terminal_gets_a_table_and_no_control_characters():
    sql = "SELECT chr(27) || '[2J東' AS a, 5 AS number"
    assert on_terminal(sql)[1] == "a            number\n-----------  ------\n\\u{1b}[2J東       5\n(1 row)\n"
    assert "\x1b" not in on_terminal("--format=csv", sql)[1]
    assert b"\x1b" not in run("SELECT CAST(chr(27) AS INT)").stderr
    done, shown = on_terminal("--format=arrow", sql)
    assert (done.returncode, shown) == (1, "")


@pytest.mark.parametrize(
    "arguments",
    [[], ["--threads=0", "SELECT 1"], ["--format=xml", "SELECT 1"], ["--table=t", "SELECT 1"], ["a", "b"]],
)
def test_a_wrong_call_has_status_2(arguments):
    done = run(*arguments)
    assert (done.returncode, done.stdout) == (2, b"")
    assert done.stderr.startswith(b"error: ")


@pytest.mark.parametrize("output", ["table", "csv", "arrow"])
@pytest.mark.parametrize(
    "sql", ["SELEC 1", "", "SELECT * FROM 'none.parquet'", "SELECT sum(i // 0) FROM range(3) t(i)"]
)
def test_a_failed_query_has_status_1_and_no_output(sql, output):
    done = run("--format", output, sql)
    assert (done.returncode, done.stdout) == (1, b"")
    assert done.stderr.startswith(b"stook: ")


def test_sql_that_nests_too_deeply_is_refused():
    for sql in ["SELECT " + "(" * 5000 + "1" + ")" * 5000, "SELECT 1" + "+1" * 60000]:
        done = run(sql)
        assert done.returncode == 1
        assert b"nests more deeply" in done.stderr
    assert rows(query("SELECT 1" + "+1" * 999)) == [(1000,)]
    assert rows(query("SELECT " + "(" * 64 + "1" + ")" * 64)) == [(1,)]
    assert rows(query("SELECT sum(i" + "+i" * 400 + ") FROM range(2) t(i)")) == [(401,)]


@pytest.mark.parametrize("output", ["table", "csv", "arrow"])
def test_a_closed_pipe_ends_the_command_quietly(output):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([STOOK, "--format", output, MANY_ROWS], **pipes) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_an_error():
    with open("/dev/full", "wb") as full:
        done = run("SELECT 1", stdout=full)
    assert done.returncode == 1
    assert b"cannot write the result" in done.stderr


def test_show_tables_and_an_output_with_no_rows(tmp_path):
    script = "CREATE VIEW b AS SELECT 1; CREATE TABLE a AS SELECT 2"
    assert run(f"{script}; show  TABLES;").stdout == b"name\na\nb\n"
    assert "gives no rows for -o" in fails("-o", tmp_path / "a.csv", script)
    assert run("-o", tmp_path / "a.parquet.gz", "SELECT 1").returncode == 2
