"""The expressions that have a quicker way inside the GROUP BY operator, against DuckDB."""

import random
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command import fails, query, rows

ROWS = 9000
EXPRESSIONS = [
    "wide % 1000",
    "wide // 7",
    "wide // 1",
    "wide % 4294967295",
    "wide // 2147483648 + narrow % 3",
    "wide % -7",
    "narrow // 10 * 10",
    "CASE WHEN narrow > 3 THEN price END",
    "CASE WHEN narrow < 0 THEN wide WHEN word = 'ab' THEN narrow ELSE 5 END",
    "CASE WHEN narrow <> 0 THEN wide % narrow ELSE -1 END",
    "CASE WHEN abs(wide % 2) = 1 AND narrow > 0 THEN ratio ELSE -ratio END",
    "CASE WHEN wide < 0 THEN 'low' WHEN narrow > 0 THEN 'high' WHEN ratio > 0.5 THEN NULL ELSE 'é' END",
    "CASE WHEN narrow IS NULL THEN 1 WHEN narrow > 2 THEN 2 END",
    "CASE narrow WHEN 1 THEN wide ELSE 0 END",
    "word || '-' || narrow",
    "coalesce(word, 'none') || coalesce(narrow, 0)",
    "word = 'ab' OR narrow IS NULL",
    "length(line) + length(word)",
    "lower(line)",
    "upper(line) = line",
    "substr(line, 3, 5)",
    "substr(line, narrow)",
    "substr(line, 40, narrow)",
    "substr(line, -70, 66)",
    "line LIKE '%ab%'",
    "line LIKE '%€éa%' OR word LIKE '%b%'",
    "line NOT LIKE '%aa%'",
    "line LIKE '%a_b%'",
]


@pytest.fixture(scope="module", params=[True, False], ids=["dictionaries", "plain"])
def path(request, tmp_path_factory):
    rng = random.Random(1)

    def column(make, data_type):
        return pa.array([None if rng.random() < 0.05 else make() for _ in range(ROWS)], data_type)

    def text(letters, most):
        return "".join(rng.choices(letters, k=rng.randrange(most)))

    edges = [-(2**63), 2**63 - 1, 0, -1]
    table = pa.table(
        {
            "id": range(ROWS),
            "wide": column(
                lambda: rng.choice([rng.choice(edges[1:]), rng.randint(*edges[:2]) >> rng.randrange(64)]),
                pa.int64(),
            ),
            "least": column(lambda: rng.choice(edges), pa.int64()),
            "narrow": column(lambda: rng.randint(-9, 9), pa.int32()),
            "ratio": column(rng.random, pa.float64()),
            "price": column(lambda: Decimal(rng.randrange(999)) / 100, pa.decimal128(5, 2)),
            "word": column(lambda: text("ab", 4), pa.string()),
            "line": column(lambda: text(rng.choice(["abAB ", "aab€éÉ🌲"]), 100), pa.string()),
        }
    )
    file = tmp_path_factory.mktemp("expressions") / "t.parquet"
    pq.write_table(table, file, use_dictionary=request.param, row_group_size=5000)
    return file


@pytest.mark.parametrize("expression", [*EXPRESSIONS, "least // 3", "least % 8", "least // 1"])
def test_each_row_gets_duckdbs_value(expression, path):
    sql = f"SELECT id, {expression} AS value FROM '{path}' GROUP BY ALL ORDER BY id"
    assert rows(query(sql)) == duckdb.sql(sql).fetchall()


def test_a_branch_fails_only_if_a_row_takes_it(path):
    sql = f"SELECT count(CASE WHEN narrow > {{}} THEN word::INTEGER ELSE 0 END) FROM '{path}'"
    assert rows(query(sql.format(9))) == [(ROWS,)]
    assert "cast" in fails(sql.format(0)).lower()


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT sum(CASE WHEN n < 10 THEN length(lpad('a', n, 'b')) ELSE 0 END) FROM t",
        "SELECT sum(length(lpad('a', n, 'b'))) FROM t WHERE n < 10",
    ],
)
def test_no_huge_value_is_made_for_a_row_that_does_not_ask(sql, tmp_path):
    pq.write_table(pa.table({"n": [1, 2, 3, 2**63 - 1]}), tmp_path / "t.parquet")
    assert rows(query(sql, f"--table=t={tmp_path}/t.parquet")) == [(6,)]
