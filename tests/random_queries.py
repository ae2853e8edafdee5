"""Random aggregations over the table of random_tables.py. Each has one right answer."""

FINITE = ["small", "tiny", "wide", "price"]
NUMBERS = [*FINITE, "ratio", "single"]
EXACT = [*FINITE, "word", "url", "day", "edge", "unsigned", "vast", "bytes", "clock", "moment", "instant"]
COLUMNS = [*EXACT, "ratio", "single", "flag", "items", "pair"]
KEYS = [
    *COLUMNS,
    "word",
    "small",
    "small % 7",
    "wide // 1000",
    "upper(word)",
    "length(url)",
    "substr(word, -3, 2)",
    "price > 0",
    "CAST(price AS INT)",
    "CAST(moment AS TEXT)",
    "date_trunc('month', day)::DATE",
    "time_bucket(INTERVAL 7 DAY, moment)",
    "year(instant)",
    "strftime(moment, '%Y-%m')",
    "to_days(tiny)",
    "pair.n",
    "coalesce(word, 'none')",
    "CASE WHEN flag THEN word END",
]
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
    "price BETWEEN -10.5 AND 300",
    "wide % 3 = 0",
    "edge < 0",
    "unsigned > 9223372036854775807",
    "day < DATE '1971-01-01'",
    "moment >= TIMESTAMP '1970-01-01'",
    "small IN (1, 2, 90)",
]
SOURCES = [
    "t",
    "t",
    "t",
    "t",
    "t JOIN (SELECT small, count(*) AS n FROM t GROUP BY small) USING (small)",
    "t LEFT JOIN (SELECT word AS w, max(day) AS d FROM t GROUP BY w) ON word = w AND day = d",
    "(SELECT * FROM t WHERE tiny IN (SELECT tiny FROM t GROUP BY tiny HAVING count(*) > 2))",
    "(SELECT * FROM t WHERE price >= (SELECT min(price) / 2 FROM t))",
    "(SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY tiny ORDER BY id) <= 3)",
    "(SELECT * FROM t UNION ALL SELECT * FROM t WHERE flag)",
]


def random_aggregate(rng):
    pick = rng.choice
    number, finite, anything = pick(ARGUMENTS), pick(FINITE), pick(COLUMNS + ARGUMENTS)
    distinct, order = pick(["", "", "", "DISTINCT "]), pick(["", " DESC", " NULLS FIRST"])
    exact = pick(EXACT)
    common = [
        "count(*)",
        f"{pick(['sum', 'avg'])}({distinct}{number})",
        f"{pick(['count', 'min', 'max'])}({distinct}{anything})",
    ]
    rare = [
        f"sum({distinct}{pick(['vast', 'edge::DECIMAL(38,0)', 'unsigned::DECIMAL(38,0)'])})",
        f"avg({distinct}{pick(['vast', 'unsigned'])})",
        f"coalesce(count_if({pick(CONDITIONS)}), 0)",
        f"{pick(['var_samp', 'var_pop', 'stddev', 'stddev_pop'])}({distinct}{finite})",
        f"{pick(['covar_samp', 'covar_pop', 'regr_sxx', 'regr_avgy'])}(small, {pick(['tiny', 'price'])})",
        f"median({distinct}CAST({finite} AS DOUBLE))",
        f"quantile_cont(small, {pick(['0.1', '[0, 0.25, 1]'])})",
        f"quantile_disc({exact}, {pick(['0.3', '0.99', '[0, 0.5]'])})",
        f"mode({exact} ORDER BY {exact}{order})",
        f"{pick(['min', 'max'])}({exact}, {rng.randint(1, 4)})",
        f"{pick(['arg_min', 'arg_max'])}({anything}, id)",
        f"{pick(['first', 'last', 'any_value'])}({anything} ORDER BY {pick(COLUMNS)}{order}, id)",
        f"{pick(['bool_and', 'bool_or'])}({pick(CONDITIONS)})",
        f"{pick(['bit_and', 'bit_or', 'bit_xor'])}({distinct}{pick(['tiny', 'edge', 'unsigned'])})",
        f"list({distinct}{exact} ORDER BY {exact}{order})",
        f"list(tiny ORDER BY {pick(COLUMNS)}{order}, id)",
        f"string_agg({distinct}word, '/' ORDER BY word{order})",
    ]
    call = pick(pick([common, rare]))
    can_filter = not call.startswith("coalesce")
    return call + (f" FILTER (WHERE {pick(CONDITIONS)})" if can_filter and rng.random() < 0.15 else "")


def random_query(rng):
    keys = list(dict.fromkeys(rng.sample(KEYS, rng.choice([0, 1, 1, 1, 2, 2, 3]))))
    values = [random_aggregate(rng) for _ in range(rng.randint(0 if keys else 1, 5))]
    where = f" WHERE {rng.choice([' AND ', ' OR ']).join(rng.sample(CONDITIONS, rng.randint(1, 2)))}"
    grouping, listed = "", ", ".join(keys)
    if keys:
        ordinals = ", ".join(str(index + 1) for index in range(len(keys)))
        sets = [f"ROLLUP ({listed})", f"CUBE ({listed})", f"GROUPING SETS (({listed}), ({keys[-1]}), ())"]
        form = rng.choice([listed, listed, ordinals, "ALL", *sets])
        grouping = f" GROUP BY {form}" + rng.choice(["", "", "", " HAVING count(*) > 1"])
        if form in sets:
            values.append(f"grouping({listed})")
        elif form != "ALL" and rng.random() < 0.2:
            values.append(f"sum(count(*)) OVER (PARTITION BY {keys[0]})")
    columns = ", ".join(f"{column} AS c{index}" for index, column in enumerate(keys + values))
    sql = f"SELECT {columns} FROM {rng.choice(SOURCES)}{rng.choice(['', where])}{grouping}"
    if keys and rng.random() < 0.15:
        order = [f"c{index}{rng.choice(['', ' DESC', ' NULLS FIRST'])}" for index in range(len(keys))]
        ranked = f"SELECT {columns}, count(*) AS n FROM t GROUP BY {listed}"
        if form not in sets:
            return f"{ranked} ORDER BY n DESC, {', '.join(order)} LIMIT {rng.choice([1, 10, 500])}"
    return sql
