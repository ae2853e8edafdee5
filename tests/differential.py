"""Compares random queries over random files with DuckDB."""

import math
import os
import random

import duckdb
import pyarrow as pa
from command import rows
from random_queries import random_query
from random_tables import random_table, write_files

SEEDS = range(*map(int, os.environ.get("STOOK_SEEDS", "0:25").split(":")))
QUERIES = 16


def comparable(table):
    def value(it):
        if isinstance(it, dict):
            it = list(it.values())
        if isinstance(it, list):
            return (1, [value(round(item, 7) if isinstance(item, float) else item) for item in it])
        if isinstance(it, float):
            return (2, 0) if math.isnan(it) else (1, it)
        return (0, 0) if it is None else (1, it)

    return sorted([value(it) for it in row] for row in rows(table))


def is_close(ours, theirs):
    pairs = zip(ours, theirs, strict=True)
    return all(
        a == b or isinstance(b[1], float) and math.isclose(a[1], b[1], rel_tol=1e-9, abs_tol=1e-6)
        for a, b in pairs
    )


def check_seed(seed, tmp_path, query):
    rng = random.Random(seed)
    table = random_table(rng, rng.choice([1, 50, 5000, 5000, 5000, 150000]))
    write_files(rng, table, tmp_path)
    peer = duckdb.connect()
    peer.execute("SET TimeZone = 'UTC'")
    # A table of its own: DuckDB lets Parquet statistics, which leave out NaN, decide filters.
    peer.register("source", table)
    peer.execute("CREATE TABLE t AS FROM source")
    for _ in range(QUERIES):
        sql = random_query(rng)
        ours = query(sql, f"--table=t={tmp_path}", f"--threads={rng.choice([1, 2, 7])}")
        theirs = peer.sql(sql).to_arrow_table()
        # Grouping sets can give rows the same keys, and noise in a float must not decide between them.
        order = sorted(range(ours.num_columns), key=lambda index: ours.schema.types[index] == pa.float64())
        order = order if "grouping(" in sql else range(ours.num_columns)
        ours, theirs = comparable(ours.select(order)), comparable(theirs.select(order))
        assert len(ours) == len(theirs), sql
        pairs = zip(ours, theirs, strict=True)
        assert next((pair for pair in pairs if not is_close(*pair)), None) is None, sql
