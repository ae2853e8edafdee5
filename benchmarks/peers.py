"""Runs one query in one peer, and prints the seconds that it took after its imports."""

import argparse
import os
import time
from collections.abc import Callable

Query = Callable[[], object]


def duckdb(job: argparse.Namespace) -> Query:
    import duckdb

    connection = duckdb.connect(config={"threads": job.threads, "autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    if job.limit:
        connection.execute(f"SET memory_limit = '{job.limit}B'; SET preserve_insertion_order = false")
    sql = f"WITH t AS (FROM '{job.files}') {job.sql}"
    if job.output:
        return lambda: connection.execute(f"COPY ({sql}) TO '{job.output}'")
    return lambda: sum(map(len, connection.sql(sql).to_arrow_reader()))


def clickhouse(job: argparse.Namespace) -> Query:
    from chdb import session

    connection = session.Session()
    connection.query(f"SET max_threads = {job.threads}, engine_file_truncate_on_insert = 1")
    if job.limit:
        # Its manual advises spilling at half the limit.
        connection.query(
            f"SET max_memory_usage = {job.limit}, max_bytes_before_external_group_by = {job.limit // 2}"
        )
    sql = job.sql.replace("arg_max", "argMax").replace("median", "medianExact").replace("bool_or", "max")
    sql = f"WITH t AS (SELECT * FROM file('{job.files}')) {sql}"
    # The Null format computes every row and writes none.
    return lambda: connection.query(
        f"INSERT INTO FUNCTION file('{job.output}') {sql}" if job.output else sql, "Null"
    )


def polars(job: argparse.Namespace) -> Query:
    os.environ["POLARS_MAX_THREADS"] = str(job.threads)
    import polars

    def method(owner: object, verb: str, path: str) -> object:
        extension = path.rsplit(".")[-1]
        return getattr(owner, f"{verb}_{ {'jsonl': 'ndjson', 'arrow': 'ipc'}.get(extension, extension) }")(
            path
        )

    def query() -> object:
        result = polars.SQLContext(t=method(polars, "scan", job.files)).execute(job.sql)
        return method(result, "sink", job.output) if job.output else result.collect(engine="streaming")

    return query


PEERS = {peer.__name__: peer for peer in (clickhouse, duckdb, polars)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("sql")
    parser.add_argument("files")
    parser.add_argument("threads", type=int)
    parser.add_argument("limit", type=int, nargs="?")
    parser.add_argument("--output")
    arguments = parser.parse_args()
    run = PEERS[arguments.peer](arguments)
    start = time.perf_counter()
    result = run()
    print(time.perf_counter() - start)
