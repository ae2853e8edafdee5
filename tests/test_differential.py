"""Random queries over random files, against DuckDB.

For a long run, set STOOK_SEEDS to a range such as 1000:5000.
"""

import math
import os
import random
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command import query, rows

SEEDS = range(*map(int, os.environ.get("STOOK_SEEDS", "0:25").split(":")))
QUERIES = 12

NUMBERS = ["small", "wide", "price", "ratio"]
FINITE = ["small", "wide", "price"]
EXACT = [*FINITE, "word", "day"]
COLUMNS = [*NUMBERS, "word", "url", "day", "flag"]
KEYS = [
    *COLUMNS,
    "small % 7",
    "wide // 1000",
    "upper(word)",
    "length(url)",
    "price > 0",
    "CAST(price AS INT)",
]
KEYS += ["date_trunc('month', day)::DATE", "coalesce(word, 'none')", "CASE WHEN flag THEN word END"]
ARGUMENTS = [
    *NUMBERS,
    "small * 3 - 1",
    "price * price",
    "price + small",
    "small / 4",
    "CAST(price AS DOUBLE)",
]
CONDITIONS = [
    "flag",
    "small > 3",
    "small IS NULL",
    "word LIKE '%a%'",
    "word <> ''",
    "ratio >= 0.5",
    "ratio < 0",
]
CONDITIONS += [
    "price BETWEEN -10.5 AND 300",
    "wide % 3 = 0",
    "day < DATE '1971-01-01'",
    "small IN (1, 2, 90)",
]


def random_table(rng, size):
    numbers = np.random.default_rng(rng.getrandbits(32))

    def column(make, kind):
        entries = pa.array([make() for _ in range(rng.choice([1, 4, 60, 3000, min(size, 40000)]))], kind)
        codes = (
            (len(entries) ** numbers.random(size) - 1)
            if rng.random() < 0.5
            else numbers.random(size) * len(entries)
        )
        codes = np.sort(codes) if rng.random() < 0.2 else codes
        return entries.take(
            pa.array(codes.astype(int), mask=numbers.random(size) < rng.choice([0, 0, 0.01, 0.7]))
        )

    def word():
        return "".join(rng.choices("abé ", k=rng.choice([0, 2, 5, 12, 15])))

    def ratio():
        # Sums of these are exact in DuckDB too.
        return (
            rng.choice([math.nan, -math.nan, math.inf, -0.0])
            if rng.random() < 0.01
            else rng.randint(-9999, 9999) / 64
        )

    return pa.table(
        {
            "small": column(lambda: rng.randint(-5, 200), rng.choice([pa.int32(), pa.int64()])),
            "wide": column(lambda: rng.randint(-(2**40), 2**40), pa.int64()),
            "price": column(
                lambda: Decimal(rng.randint(-99999, 99999)) / 100, pa.decimal128(rng.choice([5, 9]), 2)
            ),
            "ratio": column(ratio, pa.float64()),
            "word": column(word, pa.string()),
            "url": column(lambda: "https://example.org/" + word(), pa.string()),
            "day": column(lambda: rng.randint(-3000, 3000), pa.date32()),
            "flag": column(lambda: rng.random() < 0.5, pa.bool_()),
        }
    )


def write_files(rng, table, folder):
    cut = rng.randint(0, len(table))
    for index, part in enumerate([table[:cut], table[cut:]]):
        pq.write_table(
            part,
            folder / f"{index}.parquet",
            row_group_size=rng.choice([len(table) // 9 + 1, len(table)]),
            use_dictionary=rng.random() < 0.8,
            dictionary_pagesize_limit=rng.choice([500, 1 << 20]),
            data_page_version=rng.choice(["1.0", "2.0"]),
            compression=rng.choice(["none", "snappy", "zstd"]),
            store_decimal_as_integer=rng.random() < 0.5,
        )


def random_aggregate(rng):
    number, other, anything = rng.choice(ARGUMENTS), rng.choice(FINITE), rng.choice(COLUMNS + ARGUMENTS)
    distinct, order = rng.choice(["", "", "", "DISTINCT "]), rng.choice(["", " DESC", " NULLS FIRST"])
    common = [
        "count(*)",
        f"{rng.choice(['sum', 'avg'])}({distinct}{number})",
        f"{rng.choice(['count', 'min', 'max'])}({distinct}{anything})",
    ]
    # Each has one right answer: rows that tie in an order have equal values.
    rare = [
        f"{rng.choice(['var_samp', 'var_pop', 'stddev', 'stddev_pop'])}({distinct}{other})",
        f"{rng.choice(['covar_samp', 'covar_pop'])}(small, {rng.choice(['small', 'price'])})",
        f"median({distinct}CAST({other} AS DOUBLE))",
        f"quantile_cont(small, {rng.choice(['0.1', '[0, 0.25, 1]'])})",
        f"quantile_disc({rng.choice(EXACT)}, {rng.choice(['0.3', '0.99', '[0, 0.5]'])})",
        f"{rng.choice(['min', 'max'])}({rng.choice(EXACT)}, {rng.randint(1, 4)})",
        f"{rng.choice(['arg_min', 'arg_max'])}(length(url), url)",
        f"{rng.choice(['first', 'last', 'any_value'])}(word ORDER BY day{order}, word)",
        f"{rng.choice(['bool_and', 'bool_or'])}({rng.choice(CONDITIONS)})",
        f"{rng.choice(['bit_and', 'bit_or', 'bit_xor'])}({distinct}{rng.choice(['small', 'wide'])})",
        f"list({distinct}day ORDER BY day{order})",
        f"string_agg({distinct}word, '/' ORDER BY word{order})",
    ]
    call = rng.choice(rng.choice([common, common, rare]))
    return call + (f" FILTER (WHERE {rng.choice(CONDITIONS)})" if rng.random() < 0.15 else "")


def random_query(rng):
    keys = rng.sample(KEYS, rng.choice([0, 1, 1, 1, 2, 2, 3]))
    values = [random_aggregate(rng) for _ in range(rng.randint(0 if keys else 1, 5))]
    where = f" WHERE {rng.choice([' AND ', ' OR ']).join(rng.sample(CONDITIONS, rng.randint(1, 2)))}"
    sql = f"SELECT {', '.join(keys + values)} FROM t{rng.choice(['', where])}"
    if keys:
        sets = [f"ROLLUP ({', '.join(keys)})", f"CUBE ({', '.join(keys)})"]
        sql += f" GROUP BY {rng.choice([', '.join(keys)] * 3 + sets)}"
        sql += rng.choice(["", "", "", " HAVING count(*) > 1"])
    return sql


def comparable(table):
    def value(it):
        if isinstance(it, list):
            return (1, [value(round(item, 7) if isinstance(item, float) else item) for item in it])
        if isinstance(it, float):
            return (2, 0) if math.isnan(it) else (1, it)
        return (0, 0) if it is None else (1, it)

    # Grouping sets can give rows the same keys, and noise in a float must not decide between them.
    exact_first = sorted(
        range(table.num_columns), key=lambda index: table.schema.types[index] == pa.float64()
    )
    return sorted([value(it) for it in row] for row in rows(table.select(exact_first)))


def is_close(ours, theirs):
    pairs = zip(ours, theirs, strict=True)
    return all(
        a == b or isinstance(b[1], float) and math.isclose(a[1], b[1], rel_tol=1e-9, abs_tol=1e-7)
        for a, b in pairs
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_answers_are_duckdbs(seed, tmp_path):
    rng = random.Random(seed)
    table = random_table(rng, rng.choice([1, 50, 5000, 5000, 150000]))
    write_files(rng, table, tmp_path)
    peer = duckdb.connect()
    # A table of its own: DuckDB lets Parquet statistics, which leave out NaN, decide filters.
    peer.register("source", table)
    peer.execute("CREATE TABLE t AS FROM source")
    for _ in range(QUERIES):
        sql = random_query(rng)
        ours = comparable(query(sql, f"--table=t={tmp_path}", f"--threads={rng.choice([1, 2, 7])}"))
        theirs = comparable(peer.sql(sql).to_arrow_table())
        assert len(ours) == len(theirs), sql
        assert next((pair for pair in zip(ours, theirs, strict=True) if not is_close(*pair)), None) is None, (
            sql
        )
