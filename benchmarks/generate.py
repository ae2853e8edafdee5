"""Writes seeded Parquet data for the benchmarks, and the README's sample."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

FILE_ROWS = 10_000_000
TOWNS = 412


@dataclass(frozen=True)
class DataSet:
    rows: int
    # Makes some rows of a set that has the given number in all.
    make: Callable[[np.random.Generator, int, int], pa.Table]


def town_names() -> pa.Array:
    """Invented names of 5 to 18 bytes, the same for every seed."""
    starts = [first + rest for first in "BDFHKLM" for rest in ("al", "ør", "unst")]
    middles = ["", "an", "ing", "emouth-upon"]
    ends = ["by", "ford", "wick", "stad", "ton"]
    names = [start + middle + end for start in starts for middle in middles for end in ends]
    return pa.array(names[:TOWNS])


def readings(rng: np.random.Generator, names: pa.Array, station: np.ndarray) -> pa.Table:
    """Temperatures, as DECIMAL(5,2), around a mean that depends on the station."""
    degrees = np.round(rng.normal(station % 41 - 10, 10), 1)
    return pa.table({"station": names, "measure": pa.array(degrees).cast(pa.decimal128(5, 2))})


def few_stations(rng: np.random.Generator, rows: int, _total: int) -> pa.Table:
    station = rng.integers(TOWNS, size=rows)
    return readings(rng, town_names().take(station), station)


def many_stations(rng: np.random.Generator, rows: int, total: int) -> pa.Table:
    station = rng.integers(total // 10 + 1, size=rows)
    number = pa.array(station // TOWNS).cast(pa.string())
    return readings(
        rng, pc.binary_join_element_wise(town_names().take(station % TOWNS), number, " "), station
    )


def visits(rng: np.random.Generator, rows: int, total: int) -> pa.Table:
    """One user for every five rows. A third of the visits are by regulars, on a Zipf curve."""
    users = total // 5 + 1
    user = np.where(rng.random(rows) < 1 / 3, rng.zipf(1.1, rows) % users, rng.integers(users, size=rows))
    ids = np.random.default_rng(0).integers(-(2**63), 2**63, size=users)
    return pa.table(
        {
            "user_id": ids[user],
            "region": (user % 200).astype(np.int32),
            "day": rng.integers(20_000, 20_365, size=rows, dtype=np.int32).astype("datetime64[D]"),
            "spent": np.round(rng.exponential(20, rows), 2),
        }
    )


def web_log(rng: np.random.Generator, rows: int, total: int) -> pa.Table:
    """Visits with a unique id, a URL of about 50 bytes on a Zipf curve, and a phrase that is mostly empty."""
    table, names, page = visits(rng, rows, total), town_names(), rng.zipf(1.05, rows) % total
    parts = [
        "https://www.",
        names.take(page % TOWNS),
        ".example/catalogue/item?id=",
        pa.array(page).cast(pa.string()),
    ]
    columns = {
        "event_id": rng.integers(-(2**63), 2**63, size=rows),
        "ip": (table["user_id"].to_numpy() % (total // 10 + 1)).astype(np.int32),
        "url": pc.binary_join_element_wise(*parts, ""),
        "phrase": pc.if_else(rng.random(rows) < 0.15, names.take(rng.integers(TOWNS, size=rows)), ""),
        "latency_ms": rng.lognormal(4, 1, rows).astype(np.int32),
    }
    return pa.table(
        {"user_id": table["user_id"], "region": table["region"], "revenue": table["spent"], **columns}
    )


def orders(rng: np.random.Generator, rows: int, total: int) -> pa.Table:
    """A column for each shape of key, and for each kind of value."""

    def ids(count: int) -> np.ndarray:
        spread: np.ndarray = rng.integers(count, size=rows) * 0x1E3779B97F4A7C15
        return spread

    def hundredths(most: int, precision: int) -> pa.Array:
        return pa.array(rng.integers(most, size=rows) / 100).cast(pa.decimal128(precision, 2))

    names, row = town_names(), np.arange(rows)
    uuids = np.random.default_rng(0).bytes(16 * 1_000_000).hex()
    page = pa.array(rng.integers(100_000, size=rows)).cast(pa.string())
    columns = {
        "town": names.take(rng.integers(TOWNS, size=rows)),
        **{f"k{count}": ids(count) for count in (10, 1000, 30_000, 300_000, 3_000_000, 50_000_000)},
        "sorted": row // 4 + rng.integers(2**40),
        "clustered": np.repeat(ids(total)[: rows // 50 + 1], 50)[:rows],
        "skewed": rng.zipf(1.2, rows),
        "changing": np.where(row < rows // 2, ids(100), ids(total // 4 + 1)),
        "uuid": pa.array([uuids[at : at + 32] for at in range(0, len(uuids), 32)]).take(
            rng.integers(1_000_000, size=rows)
        ),
        "path": pc.binary_join_element_wise("/srv/warehouse/exports/daily/orders/part-", page, ""),
        "sparse_key": pa.array(ids(50_000), mask=rng.random(rows) < 0.6),
        "sparse_value": pa.array(rng.random(rows), mask=rng.random(rows) < 0.6),
        "status": pa.array(["open", "paid", "sent"]).take(rng.integers(3, size=rows)),
        "is_gift": rng.random(rows) < 0.1,
        "day": rng.integers(20_000, 20_365, size=rows, dtype=np.int32).astype("datetime64[D]"),
        "quantity": rng.integers(1, 51, size=rows, dtype=np.int32),
        "price": hundredths(100_000, 12),
        "discount": hundredths(11, 4),
        "x": rng.normal(100, 30, rows),
        "y": np.round(rng.exponential(20, rows), 2),
    }
    return pa.table(columns)


DATA_SETS = {
    "orders": DataSet(20_000_000, orders),
    "few_stations": DataSet(100_000_000, few_stations),
    "many_stations": DataSet(50_000_000, many_stations),
    "visits": DataSet(40_000_000, visits),
    "web_log": DataSet(40_000_000, web_log),
}


def write(name: str, folder: Path, scale: float, seed: int) -> None:
    data_set, rng = DATA_SETS[name], np.random.default_rng(seed)
    total = round(data_set.rows * scale)
    folder.mkdir(parents=True)
    for index, start in enumerate(range(0, total, FILE_ROWS)):
        table = data_set.make(rng, min(FILE_ROWS, total - start), total)
        pq.write_table(table, folder / f"part-{index}.parquet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=DATA_SETS)
    parser.add_argument("folder", type=Path, help="a folder that does not exist yet")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the number of rows")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    write(arguments.name, arguments.folder, arguments.scale, arguments.seed)


if __name__ == "__main__":
    main()
