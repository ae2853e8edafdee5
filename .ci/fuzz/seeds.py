"""Writes small Parquet, ORC or CSV files for the fuzzer to start from."""

import random
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.orc
import pyarrow.parquet as pq

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from random_tables import random_table  # noqa: E402

kind, folder = sys.argv[1], Path(sys.argv[2])
folder.mkdir(parents=True, exist_ok=True)
for seed in range(300):
    rng = random.Random(seed)
    table = random_table(rng, rng.choice([3, 40, 130]))
    flat = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
    if kind == "csv":
        flat.remove("bytes")
        options = pyarrow.csv.WriteOptions(delimiter=rng.choice(",;\t"))
        pyarrow.csv.write_csv(table.select(rng.sample(flat, 3))[:12], folder / str(seed), options)
        continue
    if kind == "orc":
        table = table.select(rng.sample(flat, 1))
        if not str(table.schema.types[0]).startswith(("uint", "time", "duration")):
            compression = rng.choice(["uncompressed", "uncompressed", "snappy"])
            pa.orc.write_table(
                table, folder / str(seed), compression=compression, dictionary_key_size_threshold=seed % 2
            )
        continue
    table = table.select([rng.choice(flat)])
    is_delta = pa.types.is_integer(table.schema.types[0]) and rng.random() < 0.5
    pq.write_table(
        table,
        folder / str(seed),
        compression=rng.choice(["none", "snappy"]),
        use_dictionary=not is_delta and rng.random() < 0.6,
        column_encoding="DELTA_BINARY_PACKED" if is_delta else None,
        data_page_version=rng.choice(["1.0", "2.0"]),
        data_page_size=100,
        write_batch_size=30,
        store_schema=False,
        write_statistics=False,
    )
