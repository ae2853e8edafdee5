"""Random tables of every kind of column, with skew, NULLs and extreme values, in random encodings."""

import datetime as dt
import math
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def random_table(rng, size):
    numbers = np.random.default_rng(rng.getrandbits(32))

    def column(make, kind, extremes=()):
        count = rng.choice([1, 4, 60, 1000, min(size, 10000)])
        values = [rng.choice(extremes) if extremes and rng.random() < 0.03 else make() for _ in range(count)]
        codes = count ** numbers.random(size) - 1 if rng.random() < 0.5 else numbers.random(size) * count
        codes = np.sort(codes) if rng.random() < 0.2 else codes
        nulls = numbers.random(size) < rng.choice([0, 0, 0.01, 0.7])
        return pa.array(values, kind).take(pa.array(codes.astype(int), mask=nulls))

    def between(low, high):
        return lambda: rng.randint(low, high)

    def word():
        return "".join(rng.choices("abé ", k=rng.choice([0, 2, 5, 12, 15])))

    def ratio():
        # Sums of these are exact in DuckDB too.
        return rng.randint(-9999, 9999) / 64

    def maybe(value):
        return None if rng.random() < 0.2 else value

    odd_floats = [math.nan, -math.nan, math.inf, -0.0]
    price_type = pa.decimal128(rng.choice([5, 9]), 2)
    pair_type = pa.struct({"n": pa.int32(), "s": pa.string()})
    return pa.table(
        {
            "id": numbers.permutation(size),
            "small": column(between(-5, 200), rng.choice([pa.int32(), pa.int64()])),
            "tiny": column(between(-128, 127), pa.int8()),
            "wide": column(between(-(2**40), 2**40), pa.int64()),
            "edge": column(between(-(2**63), 2**63 - 1), pa.int64(), [-(2**63), 2**63 - 1, 0, -1]),
            "unsigned": column(between(0, 2**64 - 1), pa.uint64(), [0, 2**63, 2**64 - 1]),
            "price": column(lambda: Decimal(rng.randint(-99999, 99999)) / 100, price_type),
            "vast": column(lambda: Decimal(f"{rng.randint(-(10**30), 10**30)}e-4"), pa.decimal128(38, 4)),
            "ratio": column(ratio, pa.float64(), odd_floats),
            "single": column(ratio, pa.float32(), odd_floats),
            "word": column(word, pa.string()),
            "url": column(lambda: "https://example.org/" + word(), pa.large_string(), ["x" * 3000]),
            "bytes": column(lambda: bytes(rng.choices([0, 1, 255], k=rng.randrange(30))), pa.binary()),
            "day": column(between(-3000, 3000), pa.date32()),
            "clock": column(lambda: dt.time(rng.randrange(24), rng.randrange(60)), pa.time64("us")),
            "moment": column(between(-(10**14), 10**14), pa.timestamp("us"), [-1, 0]),
            "instant": column(between(-(10**11), 10**11), pa.timestamp("ms", "UTC")),
            "flag": column(lambda: rng.random() < 0.5, pa.bool_()),
            "items": column(
                lambda: [maybe(rng.randrange(3)) for _ in range(rng.randrange(4))], pa.list_(pa.int32())
            ),
            "pair": column(lambda: {"n": maybe(rng.randrange(5)), "s": maybe(word())}, pair_type),
        }
    )


def write_files(rng, table, folder):
    cut = rng.randint(0, len(table))
    encodings = {
        "wide": "DELTA_BINARY_PACKED",
        "edge": "DELTA_BINARY_PACKED",
        "small": "BYTE_STREAM_SPLIT",
        "ratio": "BYTE_STREAM_SPLIT",
        "url": "DELTA_BYTE_ARRAY",
        "word": "DELTA_LENGTH_BYTE_ARRAY",
    }
    for index, part in enumerate([table[:cut], table[cut:]]):
        use_dictionary = rng.random() < 0.7
        pq.write_table(
            part,
            folder / f"{index}.parquet",
            row_group_size=rng.choice([len(table) // 9 + 1, len(table)]),
            use_dictionary=use_dictionary,
            column_encoding=None if use_dictionary else rng.choice([None, encodings]),
            dictionary_pagesize_limit=rng.choice([500, 1 << 20]),
            data_page_version=rng.choice(["1.0", "2.0"]),
            compression=rng.choice(["none", "snappy", "zstd"]),
            store_decimal_as_integer=rng.random() < 0.5,
        )
