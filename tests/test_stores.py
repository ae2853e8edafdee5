"""Object stores and the web, served on loopback. Every test gives its endpoint and credentials."""

import contextlib
import http.client
import http.server
import io
import logging
import os
import threading

import boto3
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cluster import Cluster
from command import fails, query, rows, run
from moto.server import ThreadedMotoServer

SECRET = "a-secret-that-is-never-shown"
# More than a page of a listing.
FILES = 1100


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer, row_group_size=400_000)
    return buffer.getvalue()


class Relay(http.server.BaseHTTPRequestHandler):
    """Passes requests on to the store, and notes them. `server.fault` may answer in its place."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.requests.append(self.path)
        if answer := self.server.fault(self):
            status, headers, body = answer
            headers = [*headers, ("Content-Length", len(body))]
        else:
            with contextlib.closing(http.client.HTTPConnection(*self.server.store)) as store:
                store.request(self.command, self.path, headers=dict(self.headers))
                response = store.getresponse()
                status, headers, body = response.status, response.getheaders(), response.read()
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() != "connection":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def store():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = server.get_host_and_port()
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": SECRET, "region_name": "us-east-1"}
    client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{address[1]}", **keys)
    client.create_bucket(Bucket="lake")
    numbers = np.arange(1_000_000)
    objects = {f"many/day={index % 10}/{index:04}.parquet": parquet(v=[index]) for index in range(FILES)}
    objects |= {"many/_SUCCESS": b"", "many/day=3/": b"", "manyother/x.parquet": b"not of the table"}
    objects["large.parquet"] = parquet(k=numbers % 3, v=numbers * 1_000_003, flag=numbers % 2 == 0)
    objects["a b.csv"] = b"k,v\n" + b"a,1\n" * 1_000_000 + b"a,0.5\n"
    for key, body in objects.items():
        client.put_object(Bucket="lake", Key=key, Body=body, ACL="public-read")
    yield address
    server.stop()


@pytest.fixture
def relay(store):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay, bind_and_activate=False)
    server.request_queue_size = 128
    server.server_bind()
    server.server_activate()
    server.store, server.requests, server.fault = store, [], lambda request: None
    server.handle_error = lambda *_: None
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.options = {
        "env": {
            "PATH": os.environ["PATH"],
            "AWS_ENDPOINT_URL": server.url,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_SESSION_TOKEN": SECRET + "-token",
        }
    }
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def objects_read(relay):
    return {path for path in relay.requests if path.endswith(".parquet")}


def test_a_folder_of_more_than_one_page(relay):
    result = query("SELECT count(*), sum(v), max(day) FROM 's3://lake/many'", **relay.options)
    assert rows(result) == [(FILES, sum(range(FILES)), 9)]


def test_planning_reads_few_footers_and_filters_skip_objects(relay):
    assert run("EXPLAIN SELECT sum(v) FROM 's3://lake/many/**/*.parquet'", **relay.options).returncode == 0
    assert len(objects_read(relay)) <= 16
    result = query("SELECT count(*) FROM 's3://lake/many/*/*.parquet' WHERE day = 3", **relay.options)
    assert rows(result) == [(FILES // 10,)] and len(objects_read(relay)) <= FILES // 10 + 16
    assert "no file matches" in fails("FROM 's3://lake/many/*.parquet'", **relay.options)


LARGE = "SELECT sum(v), count_if(flag), max(k) FROM '{}/large.parquet'"
TOTALS = [(sum(range(1_000_000)) * 1_000_003, 500_000, 2)]


def test_failed_requests_are_tried_again(relay):
    relay.fault = lambda request: len(relay.requests) % 3 == 0 and (503, [], b"slow down")
    assert rows(query(LARGE.format("s3://lake"), "--memory-limit=100MB", **relay.options)) == TOTALS
    assert rows(query("SELECT sum(v) FROM 's3://lake/a b.csv'", **relay.options)) == [(1_000_000.5,)]


@pytest.mark.parametrize(("status", "cause"), [(403, "403"), (412, "it changed while the query ran")])
def test_a_request_that_keeps_failing_is_an_error_without_secrets(status, cause, relay):
    relay.fault = lambda request: len(relay.requests) > 3 and (status, [], str(request.headers).encode())
    message = fails(LARGE.format("s3://lake"), **relay.options)
    assert "s3://lake/large.parquet" in message and cause in message and SECRET not in message


def test_the_web_with_and_without_ranges(relay):
    assert rows(query(LARGE.format(f"{relay.url}/lake"), **relay.options)) == TOTALS
    relay.fault = lambda request: (200, [], parquet(v=[1, 2]))
    assert rows(query(f"SELECT sum(v) FROM '{relay.url}/data'", **relay.options)) == [(3,)]


def test_a_signed_address_is_not_shown(relay):
    url = f"{relay.url}/lake/large.parquet?signature={SECRET}"
    for source in [f"'{url}'", f"read_parquet('{url}', filename = true)"]:
        for sql in [f"EXPLAIN ANALYZE SELECT max(k) FROM {source}", f"FROM {source} LIMIT 1"]:
            done = run(sql, **relay.options)
            assert done.returncode == 0 and SECRET.encode() not in done.stdout
        assert SECRET not in fails(f"SELECT nothing FROM {source}", **relay.options)
    relay.fault = lambda request: (404, [], b"")
    assert SECRET not in fails(f"FROM '{url}'", **relay.options)
    assert all(SECRET in path for path in relay.requests)


def test_a_cluster_reads_a_store(relay, tmp_path):
    with Cluster(tmp_path, **relay.options) as cluster:
        sql = "SELECT count(*), sum(v) FROM 's3://lake/many' WHERE day = 3"
        assert rows(query(sql, **cluster.options)) == [(FILES // 10, sum(range(3, FILES, 10)))]
        sql = "SELECT k, count(*), sum(v) FROM 's3://lake/large.parquet' GROUP BY k ORDER BY k"
        assert query(sql, **cluster.options) == query(sql, **relay.options)
        assert "web addresses" in fails(f"FROM '{relay.url}/lake/large.parquet'", **cluster.options)
