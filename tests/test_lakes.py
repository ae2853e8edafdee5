"""JSON Lines, Arrow and ORC files, and tables of many files."""

import datetime as dt
import gzip
import itertools
import json
import random
from decimal import Decimal

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from command import fails, query, rows, run

TABLE = pa.table(
    {
        "k": ["a", "b", None, "a"] * 20_000,
        "n": [1, 2, 3, None] * 20_000,
        "price": pa.array([Decimal("1.25")] * 80_000, pa.decimal128(7, 2)),
        "until": pa.array([dt.datetime(2200, 12, 31)] * 80_000, pa.timestamp("us")),
    }
)


def write_ipc(new, **options):
    def write(table, path):
        table = table.set_column(0, "k", table["k"].dictionary_encode())
        with new(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(table, 50_000)

    return write


def json_lines(objects):
    return "".join(json.dumps(it, default=str) + "\n" for it in objects).encode()


WRITERS = {
    "arrow file": write_ipc(pa.ipc.new_file, compression="lz4"),
    "arrow stream": write_ipc(pa.ipc.new_stream, compression="zstd"),
    "orc": lambda table, path: pa.orc.write_table(table, path, compression="zlib", stripe_size=1024),
    "parquet": pq.write_table,
    "json": lambda table, path: path.write_bytes(gzip.compress(json_lines(table.to_pylist()))),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_each_format_is_known_by_its_content(writer, tmp_path):
    path = tmp_path / "000000_0"
    WRITERS[writer](TABLE, path)
    sql = "SELECT max(until), sum(price::DECIMAL(7,2)), sum(n), k FROM t GROUP BY k ORDER BY k"
    until = dt.datetime(2200, 12, 31)
    expected = [(until, 50_000, 20_000, "a"), (until, 25_000, 40_000, "b"), (until, 25_000, 60_000, None)]
    assert rows(query(sql, f"--table=t={path}")) == expected
    assert rows(query(sql, "--table=t=stdin", input=path.read_bytes())) == expected
    assert rows(query(f"SELECT count(*) FROM '{path}'")) == [(80_000,)]
    path.write_bytes(path.read_bytes()[:-30])
    assert f"cannot read '{path}'" in fails(sql, f"--table=t={path}")


def orc_runs(rng, count, bits):
    """Repeats, steps, climbs, noise and outliers, so that every kind of run occurs at every width."""
    values = []
    while len(values) < count:
        length, most = rng.choice([1, 5, 40, 700]), 2 ** rng.randrange(bits - 12)
        base, sign = rng.randint(-most, most), rng.choice([-1, 1])
        noise = [rng.randrange(most) for _ in range(length)]
        values += rng.choice(
            [
                [base] * length,
                [base + sign * noise[0] * step for step in range(length)],
                [base + sign * total for total in itertools.accumulate(noise)],
                [base + it for it in noise],
                [base + (it * 999 if rng.random() < 0.03 else it % 50) for it in noise],
                [rng.choice([-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, it]) for it in noise],
            ]
        )
    return values[:count]


@pytest.mark.parametrize(
    "seed, compression", list(enumerate(["uncompressed", "snappy", "zlib", "zstd", "lz4", "uncompressed"]))
)
def test_orc_gives_what_was_written(seed, compression, tmp_path):
    rng, count = random.Random(seed), 60_000

    def column(values, data_type):
        share = rng.choice([0, 0, 0.01, 0.7])
        return pa.array(values, data_type, mask=[rng.random() < share for _ in values])

    long = orc_runs(rng, count, 64)
    table = pa.table(
        {
            "row": range(count),
            "long": column(long, pa.int64()),
            "flag": column([it % 3 == 0 for it in long], pa.bool_()),
            "int": column(orc_runs(rng, count, 32), pa.int32()),
            "short": column(orc_runs(rng, count, 16), pa.int16()),
            "day": column(orc_runs(rng, count, 20), pa.date32()),
            "double": column([it / 7 for it in map(float, long)], pa.float64()),
            "price": column([Decimal(it % 999) / 100 for it in long], pa.decimal128(5, 2)),
            "float": column([it % 999 / 4 for it in long], pa.float32()),
            "text": column(["é" * (it % 9) + str(it % 300) * (it % 4) for it in long], pa.string()),
            "bytes": column([bytes([it % 256]) * (it % 5) for it in long], pa.binary()),
            "none": pa.nulls(count, pa.string()),
        }
    )
    pa.orc.write_table(
        table,
        tmp_path / "t.orc",
        compression=compression,
        stripe_size=rng.choice([200_000, 1 << 26]),
        dictionary_key_size_threshold=seed % 2,
        compression_strategy=rng.choice(["speed", "compression"]),
        file_version="0.11" if seed == 5 else "0.12",
    )
    names = rng.sample(table.column_names, table.num_columns)
    ours = query(f"SELECT {', '.join('t.' + it for it in names)} FROM '{tmp_path}/t.orc' t ORDER BY t.row")
    assert ours.cast(table.select(names).schema).equals(table.select(names))


def test_orc_text_of_fixed_length_loses_its_padding(tmp_path):
    """pyarrow writes only STRING, so the types in the footer are changed to CHAR and VARCHAR."""
    pa.orc.write_table(pa.table({"c": ["ab  ", "ab"], "v": ["ab  ", "ab"]}), tmp_path / "t.orc")
    whole, string_type = (tmp_path / "t.orc").read_bytes(), b"\x08\x07\x20\x00"
    assert whole.count(string_type) == 2
    changed = whole.replace(string_type, b"\x08\x11\x20\x04", 1).replace(string_type, b"\x08\x10\x20\x04")
    (tmp_path / "t.orc").write_bytes(changed)
    assert rows(query(f"SELECT count(DISTINCT c), count(DISTINCT v) FROM '{tmp_path}/t.orc'")) == [(1, 2)]


def test_json_types_fit_all_lines(tmp_path):
    early = {"n": 1, "id": 2**53 + 1, "mixed": 1, "o": {"a": 1}, "odd": 1}
    late = {"N": 0.5, "id": 2**64 + 1, "mixed": "x", "o": {"b": [True]}, "new": 7, "odd": []}
    (tmp_path / "a.jsonl").write_bytes(json_lines([early] * 50_000))
    (tmp_path / "b.jsonl").write_bytes(json_lines([{"new": None}] * 50_000 + [late]))
    sql = f"SELECT sum(n), min(id), max(id), max(mixed), count(o.b), sum(new) FROM '{tmp_path}'"
    assert rows(query(sql)) == [(50_000.5, 2**53 + 1, 2**64 + 1, "x", 1, 7)]
    assert "column 'odd' mixes lists" in fails(f"SELECT count(odd) FROM '{tmp_path}'")


def test_a_bad_line_of_json_is_named_or_counted(tmp_path):
    (tmp_path / "a.json").write_text('{"n": 1}\n\n{"n": "x", }\n{"n": 2}\n')
    assert "line 3: trailing comma" in fails(f"SELECT sum(n) FROM '{tmp_path}'")
    done = run(f"SELECT sum(n) FROM read_json('{tmp_path}', ignore_errors = true)")
    assert done.stdout == b"sum(n)\n3\n" and b"skipped 1 bad row; the first is at line 3" in done.stderr
    (tmp_path / "a.json").write_text('[\n{"n": 1}\n]')
    assert "JSON Lines" in fails(f"SELECT sum(n) FROM '{tmp_path}'")


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_hive_folders_are_columns_and_filters_skip_them(kind, tmp_path):
    table = pa.table({"city": ["a/b c", "x=y", None], "year": [2023, 2024, 2024], "v": [1, 2, 4]})
    layout = {"partitioning": ["city", "year"], "partitioning_flavor": "hive", "basename_template": "00{i}_0"}
    ds.write_dataset(table, tmp_path, format=kind, **layout)
    for marker in ["_SUCCESS", ".000_0.crc"]:
        (tmp_path / marker).write_text("no data")
    assert rows(query(f"SELECT city, year, v FROM '{tmp_path}' ORDER BY v")) == rows(table)
    next(tmp_path.glob("*/year=2023/*")).write_bytes(b"\xff damaged")
    assert rows(query(f"SELECT sum(v) FROM '{tmp_path}' WHERE year + 1 > 2024")) == [(6,)]
    assert "year=2023" in fails(f"SELECT sum(v) FROM '{tmp_path}'")


def test_a_list_of_paths_can_be_grouped_by_file(tmp_path):
    for name, text in [("a", "k,v\nx,1\n"), ("b", "V;extra;k\n2.5;y;x\n"), ("c", "")]:
        (tmp_path / f"{name}.csv").write_text(text)
    files = "read_csv(['a.csv', '[bc].csv'], filename = true)"
    result = query(f"SELECT filename, sum(v), count(extra) FROM {files} GROUP BY 1 ORDER BY 1", cwd=tmp_path)
    assert rows(result) == [("a.csv", 1, 0), ("b.csv", 2.5, 1)]
    assert "no file matches 'd.csv'" in fails("FROM read_csv(['a.csv', 'd.csv'])", cwd=tmp_path)
    (tmp_path / "README").write_text("These are\nour files\n")
    assert "none of the columns" in fails("SELECT count(*) FROM '.'", cwd=tmp_path)


def test_files_outside_the_sample_may_drift(tmp_path):
    for index in range(300):
        columns = {7: {"v": [0.5]}, 9: {"v": [1], "rare": ["x"]}}.get(index, {"v": [1]})
        pq.write_table(pa.table(columns), tmp_path / f"{index:03}")
    assert rows(query(f"SELECT sum(v) FROM '{tmp_path}'")) == [(299.5,)]
    assert rows(query(f"SELECT count(rare) FROM '{tmp_path}'")) == [(1,)]
    assert query(f"FROM '{tmp_path}'").schema.names == ["v", "rare"]


def test_keys_of_json_match_in_any_case_in_one_file_as_in_two(tmp_path):
    for name, text in {"one/a": '{"id":1}\n{"ID":2}', "two/a": '{"id":1}', "two/b": '{"ID":2}'}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.jsonl").write_text(text)
    for folder in ["one", "two"]:
        assert rows(query(f"SELECT sum(id) FROM '{tmp_path / folder}'")) == [(3,)]
    (tmp_path / "both.jsonl").write_text('{"e":1,"E":2}\n{"E":4}')
    assert rows(query(f"FROM '{tmp_path}/both.jsonl'")) == [(1, 2), (None, 4)]


@pytest.mark.parametrize("seed", range(6))
def test_json_lines_that_are_alike_give_what_others_do(seed, tmp_path):
    rng = random.Random(seed)
    kinds = [
        ["1", "-7", "0", "9007199254740993", "-9223372036854775808"],
        ["1", "2.5", "-0", "1e3", "-0.125", "123456789012345678.5"],
        ["true", "false"],
        ['"a"', '""', '"ø,}"', r'"\"\u00e9\\"', '"null"'],
        ['"2024-02-29"', '"2024-03-01"'],
        ['"2024-02-29 10:00:00"', '"2024-03-01"'],
        ['"2024-02-29T10:00:00+02:00"', '"2024-02-29T10:00:00Z"'],
        ["1", '"x"', "true", "2.50"],
        ["18446744073709551615", "1"],
        [],
    ]
    comma, colon, end = rng.choice([(",", ":", "\n"), (", ", ": ", "\r\n")])
    lines = [
        "{"
        + comma.join(f'"c{index}"{colon}{rng.choice([*it, "null"])}' for index, it in enumerate(kinds))
        + "}"
        for _ in range(300)
    ]
    (tmp_path / "alike.jsonl").write_text(end.join(lines))
    (tmp_path / "unlike.jsonl").write_text(end.join([" " + lines[0], *lines[1:]]))
    for columns in ("*", "c0, c1, c2, c3, c4, c5, c6, c7"):
        alike, unlike = (
            query(f"SELECT {columns} FROM '{tmp_path}/{it}.jsonl'") for it in ("alike", "unlike")
        )
        assert alike == unlike and len(alike) == len(lines)
    for bad in ("01", "1.", "tru", '"\\x"', "", "+1"):
        (tmp_path / "bad.jsonl").write_text(
            f'{{"a":1.5,"b":"x"}}\n{{"a":1,"b":"x"}}\n{{"a":{bad},"b":"x"}}\n'
        )
        assert "line 3" in fails(f"SELECT b FROM '{tmp_path}/bad.jsonl'")


@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_a_damaged_arrow_file_takes_no_more_memory_than_its_bytes(new, tmp_path):
    table, path = (
        pa.table({"k": pa.array(["a", "b"] * 500).dictionary_encode(), "v": range(1000)}),
        tmp_path / "t.arrow",
    )
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write(table)
    sql, whole = f"SELECT k, sum(v) FROM '{path}' GROUP BY k ORDER BY k", path.read_bytes()
    assert rows(query(sql)) == [("a", 249500), ("b", 250000)]
    path.write_bytes(whole.replace((8000).to_bytes(8, "little"), (2**40).to_bytes(8, "little")))
    assert "declares a size above the memory limit" in fails(sql)
    path.write_bytes(whole[:-600])
    assert "not a whole Arrow file" in fails(sql)
