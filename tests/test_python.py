"""The Python package."""

import datetime as dt
import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import stook
from command import rows

DATA = {"Key": ["a", "b", None, "a", "x"] * 20_000, "v": [1, 2, 3, None, 5] * 20_000}
SQL = "SELECT key, sum(v) AS s FROM t WHERE key IS DISTINCT FROM $skip GROUP BY key ORDER BY key"
EXPECTED = [("a", 20_000), ("b", 40_000), (None, 60_000)]


def sliced_and_chunked():
    whole = pa.concat_tables([pa.table(DATA)[:3], pa.table(DATA)]).combine_chunks()[3:]
    parts = [whole[:7], whole[7:7], whole[7:]]
    # Each chunk has a dictionary of its own.
    keys = [part["Key"].combine_chunks().dictionary_encode(null_encoding="encode") for part in parts]
    return pa.table({"Key": pa.chunked_array(keys), "v": whole["v"]})


TABLES = {
    "pandas": lambda: pd.DataFrame(DATA),
    "pandas categories": lambda: pd.DataFrame(DATA).astype({"Key": "category", "v": "Int8"}),
    "pandas index": lambda: pd.DataFrame(DATA).set_index("Key"),
    "polars": lambda: pl.DataFrame(DATA),
    "polars categories": lambda: pl.LazyFrame(DATA).cast({"Key": pl.Categorical}),
    "arrow": lambda: pa.table(DATA),
    "arrow batch": lambda: pa.record_batch(DATA),
    "sliced and chunked": sliced_and_chunked,
    "generator": lambda: pa.RecordBatchReader.from_batches(
        pa.table(DATA).schema, (batch for batch in pa.table(DATA).to_batches(999))
    ),
    "another result": lambda: stook.sql("FROM u", u=pa.table(DATA)),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_keyword_binds_a_table(kind):
    result = stook.sql(SQL, t=TABLES[kind](), params={"skip": "x"}).to_arrow()
    assert (rows(result), result.column_names) == (EXPECTED, ["Key", "s"])
    joined = "SELECT count(*) FROM t JOIN (SELECT DISTINCT key FROM t) USING (key)"
    assert rows(stook.sql(joined, t=TABLES[kind]()).to_arrow()) == [(80_000,)]


def test_a_frame_beside_a_file_that_makes_the_query_start_again(tmp_path):
    (tmp_path / "a.csv").write_text("key,n\n" + "b,1\n" * 100_000 + "b,0.5\n")
    sql = "SELECT sum(n * s) FROM (SELECT key, max(v) AS s FROM t GROUP BY key) JOIN f USING (key)"
    assert rows(stook.sql(sql, t=TABLES["generator"](), f=tmp_path / "a.csv").to_arrow()) == [(200_001,)]


def test_arrow_data_is_not_copied():
    table = pa.table({"v": range(1000)})
    result = stook.sql("FROM t", t=table).to_arrow()
    assert result["v"].chunk(0).buffers()[1].address == table["v"].chunk(0).buffers()[1].address


@pytest.mark.parametrize(
    "value",
    [
        "'; DROP TABLE t; --",
        -(2**63),
        0.1,
        True,
        None,
        b"\0\xff",
        Decimal("-1.50"),
        dt.date(2024, 1, 2),
        dt.datetime(9999, 1, 2, 3, 4, 5, 6),
        dt.datetime(2024, 1, 2, tzinfo=dt.UTC),
        [1, None],
    ],
)
def test_a_parameter_comes_back_as_it_went(value):
    assert rows(stook.sql("SELECT $value", params={"value": value}).to_arrow()) == [(value,)]


def test_a_result_converts_shows_and_writes(tmp_path):
    result = stook.sql("FROM (VALUES ('<b>', 9007199254740993), ('b', NULL)) t(k, n)")
    assert result.to_pandas()["n"].tolist() == [2**53 + 1, pd.NA]
    assert result.to_polars().rows() == [("<b>", 2**53 + 1), ("b", None)]
    assert repr(result).splitlines()[2:] == ["<b>  9007199254740993", "b                NULL", "(2 rows)"]
    assert "&lt;b&gt;" in result._repr_html_() and "<b>" not in result._repr_html_()
    result.write(tmp_path / "a.parquet")
    assert pl.read_parquet(tmp_path / "a.parquet").equals(result.to_polars())


def test_a_stream_is_computed_as_it_is_read_and_only_once():
    result = stook.sql("FROM range(1000000000000)")
    assert len(pa.RecordBatchReader.from_stream(result).read_next_batch()) > 0
    with pytest.raises(stook.Error, match="has been streamed"):
        result.to_arrow()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stook.sql("SELEC 1"), "syntax error"),
        (lambda: stook.sql("SELECT $x"), r"\$x has no value"),
        (lambda: stook.sql("SELECT $x", params={"x": object()}), "no SQL type"),
        (lambda: stook.sql("FROM t", t=[1]), "is a list"),
        (lambda: stook.sql("FROM t", t=pd.DataFrame({"v": [1, "a"]})), "cannot read the table 't'"),
        (lambda: stook.sql("SELECT sum(v) FROM t", t=pa.table({"v": [2**62] * 2})).to_pandas(), "overflow"),
        (lambda: stook.sql("SELECT 1").write("a.what"), "names no format"),
        (lambda: stook.Session(threads=0), "at least 1"),
        (lambda: stook.Session(memory_limit="much"), "memory_limit"),
    ],
)
def test_failures_are_stook_errors(call, message):
    with pytest.raises(stook.Error, match=message):
        call()


def test_skipped_rows_are_a_warning(tmp_path):
    (tmp_path / "a.csv").write_text("k,v\na,1\nb\n")
    with pytest.warns(UserWarning, match="skipped 1 bad row"):
        stook.sql("FROM read_csv($path, ignore_errors = true)", {"path": str(tmp_path / "a.csv")}).to_arrow()


def test_threads_and_forked_children_share_a_session(tmp_path):
    session = stook.Session(threads=2, memory_limit="200MB", temp_dir=tmp_path)

    def count(size):
        return len(session.sql("SELECT DISTINCT v FROM t", t=pa.table({"v": range(size)})).to_arrow())

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(count, range(1, 90_000, 3000))) == list(range(1, 90_000, 3000))
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(count(7)))
    child.start()
    child.join(60)
    assert child.exitcode == 7


def test_other_threads_run_and_ctrl_c_ends_the_query():
    session = stook.Session(threads=1)
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        session.sql("SELECT max(i % 7) FROM range(1000000000000) t(i)").to_arrow()
    assert rows(session.sql("SELECT 1").to_arrow()) == [(1,)]


def test_the_package_brings_the_command_and_its_types():
    command = Path(sys.executable).with_name("stook")
    assert subprocess.check_output([command, "SELECT 1 AS n"]) == b"n\n1\n"
    assert all(Path(stook.__file__).with_name(name).exists() for name in ["py.typed", "_engine.pyi"])


def test_polars_types_that_arrow_lacks():
    frame = pl.DataFrame({"a": [None], "b": [[None]], "c": pl.Series([2**70], dtype=pl.Int128), "d": [[1.5]]})
    assert rows(stook.sql("FROM t", t=frame).to_arrow()) == [(None, [None], 2**70, [1.5])]
