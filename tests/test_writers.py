"""Parquet as other programs write it."""

import datetime as dt
import random
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command import query, rows, run

ROWS = 3000


def every_type():
    rng = random.Random(1)

    def column(make, kind):
        values = [make() for _ in range(40)] + [None]
        return pa.array(rng.choices(values, k=ROWS), kind)

    def decimals(precision):
        most = 10**precision - 1
        return column(lambda: Decimal(f"{rng.randint(-most, most)}e-2"), pa.decimal128(precision, 2))

    def moment():
        return dt.datetime(rng.choice([1, 1969, 2024, 9999]), 12, 31, rng.randrange(24), 0, 0, 123000)

    return pa.table(
        {
            "tiny": column(lambda: rng.randint(-128, 127), pa.int8()),
            "byte": column(lambda: rng.getrandbits(8), pa.uint8()),
            "unsigned": column(lambda: rng.getrandbits(32), pa.uint32()),
            "huge": column(lambda: rng.getrandbits(64), pa.uint64()),
            "long": column(lambda: rng.getrandbits(64) - 2**63, pa.int64()),
            "single": column(rng.random, pa.float32()),
            "double": column(rng.random, pa.float64()),
            "flag": column(lambda: rng.random() < 0.5, pa.bool_()),
            "text": column(lambda: "é" * rng.randrange(30), pa.string()),
            "bytes": column(lambda: rng.randbytes(rng.randrange(40)), pa.binary()),
            "fixed": column(lambda: rng.randbytes(16), pa.binary(16)),
            "day": column(lambda: moment().date(), pa.date32()),
            "moment": column(moment, pa.timestamp("us")),
            "list": column(lambda: [rng.randrange(9)] * rng.randrange(3), pa.list_(pa.int32())),
            **{f"decimal{precision}": decimals(precision) for precision in (2, 5, 9, 11, 18, 22, 38)},
        }
    )


def with_pyarrow(**options):
    return lambda table, path: pq.write_table(table, path, data_page_size=500, row_group_size=1100, **options)


def with_duckdb(options):
    return lambda table, path: duckdb.sql(f"COPY (FROM \"table\") TO '{path}' (FORMAT parquet, {options})")


WRITERS = {
    **{
        codec: with_pyarrow(compression=codec)
        for codec in ("none", "snappy", "gzip", "brotli", "lz4", "zstd")
    },
    "v2 pages": with_pyarrow(data_page_version="2.0", write_page_checksum=True),
    "v2 plain": with_pyarrow(data_page_version="2.0", use_dictionary=False),
    "tiny dictionaries": with_pyarrow(dictionary_pagesize_limit=30, write_batch_size=20),
    "as hive": with_pyarrow(use_deprecated_int96_timestamps=True, store_schema=False),
    "as spark": with_pyarrow(store_decimal_as_integer=True, store_schema=False, use_dictionary=False),
    "deltas": with_pyarrow(
        use_dictionary=False,
        column_encoding={
            "long": "DELTA_BINARY_PACKED",
            "text": "DELTA_BYTE_ARRAY",
            "bytes": "DELTA_LENGTH_BYTE_ARRAY",
            "double": "BYTE_STREAM_SPLIT",
            "decimal5": "BYTE_STREAM_SPLIT",
        },
    ),
    "duckdb": with_duckdb("PARQUET_VERSION v1"),
    "duckdb v2": with_duckdb("PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 0"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_every_type_reads_and_groups(writer, tmp_path):
    table, path = every_type(), tmp_path / "000000_0"
    WRITERS[writer](table, path)
    assert rows(query(f"SELECT * FROM '{tmp_path}'", "--threads=1")) == rows(table)
    for name in table.column_names:
        values = table[name].to_pylist()
        counted = rows(query(f"SELECT \"{name}\", count(*) FROM '{path}' GROUP BY 1"))
        assert all(values.count(value) == count for value, count in counted), name
        assert sum(count for _, count in counted) == ROWS


def test_the_writers_own_layouts_do_not_matter(tmp_path):
    words = pa.array(["b", "a", None, "b"])
    layouts = [words, words.dictionary_encode(), words.cast(pa.large_string()), words.cast(pa.string_view())]
    for index, column in enumerate(layouts):
        pq.write_table(pa.table({"k": column}), tmp_path / f"{index}.parquet")
    pq.write_table(pa.table({"k": pa.nulls(1)}), tmp_path / "nulls.parquet")
    pq.write_table(pa.table({"k": words[:0]}), tmp_path / "empty.parquet")
    result = query(f"SELECT k, count(*) FROM '{tmp_path}' GROUP BY k ORDER BY k")
    assert rows(result) == [("a", 4), ("b", 8), (None, 5)]


def test_nested_and_dictionary_columns_of_different_writers(tmp_path):
    last_day = dt.datetime(9999, 12, 31)
    for name, text, items in [("a", pa.string(), pa.list_), ("b", pa.large_string(), pa.large_list)]:
        table = {
            "tags": pa.array([["x"], []], items(text)),
            "row": pa.array(
                [{"name": "n", "until": last_day}] * 2, pa.struct({"name": text, "until": pa.timestamp("us")})
            ),
            "flag": pa.array([True, False]).dictionary_encode(),
            "ratio": pa.array([1.0, float("nan")]).dictionary_encode(),
            "unused": pa.array([1, 2]).cast(pa.string() if name == "a" else pa.int8()),
        }
        pq.write_table(pa.table(table), tmp_path / name, use_deprecated_int96_timestamps=True)
    result = query(f"SELECT tags, row, flag, count(*) FROM '{tmp_path}' WHERE ratio > 5 GROUP BY ALL")
    assert rows(result) == [([], {"name": "n", "until": last_day}, False, 2)]
    assert b"no type holds both" in run(f"SELECT max(unused) FROM '{tmp_path}'").stderr


def test_names_that_differ_only_in_case_stay_apart(tmp_path):
    pq.write_table(pa.table({"a": [1], "A": [100]}), tmp_path / "1")
    pq.write_table(pa.table({"A": [100], "a": [1]}), tmp_path / "2")
    assert rows(query(f"SELECT sum(a), sum(a_1) FROM '{tmp_path}'")) == [(2, 200)]


def test_an_interval_keeps_its_months(tmp_path):
    spans = "SELECT INTERVAL 2 MONTH + INTERVAL 3 SECOND AS span, [span] AS spans"
    duckdb.sql(f"COPY ({spans}) TO '{tmp_path}/a.parquet'")
    assert rows(query(f"SELECT span::TEXT FROM '{tmp_path}'")) == [("2 months 00:00:03",)]
    assert b"column 'spans': an INTERVAL that is nested" in run(f"SELECT spans FROM '{tmp_path}'").stderr


def damage(path, old, new):
    whole = path.read_bytes()
    assert old in whole
    path.write_bytes(whole.replace(old, new))


@pytest.mark.parametrize(
    ("options", "harm", "cause"),
    [
        ({}, lambda path: path.write_bytes(path.read_bytes()[:-20]), "not a whole Parquet file"),
        ({}, lambda path: path.write_bytes(b""), "not a whole Parquet file"),
        ({}, lambda path: path.write_text("k,v\na,1\nb,2\n"), "not a whole Parquet file"),
        ({}, lambda path: damage(path, b"apple", b"ap\xffle"), "column 'k': a text value is not valid UTF-8"),
        ({"write_page_checksum": True}, lambda path: damage(path, b"apple", b"ample"), "checksum"),
    ],
)
def test_a_damaged_file_is_named(options, harm, cause, tmp_path):
    for name in ("good", "bad"):
        pq.write_table(pa.table({"k": ["apple", "pear"]}), tmp_path / name, compression="none", **options)
    harm(tmp_path / "bad")
    done = run(f"SELECT k, count(*) FROM '{tmp_path}' GROUP BY k")
    assert (done.returncode, done.stdout) == (1, b"")
    assert done.stderr.decode().startswith(f"stook: cannot read '{tmp_path}/bad': ")
    assert cause in done.stderr.decode()
