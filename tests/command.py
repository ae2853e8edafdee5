"""Runs the release build of the command."""

import os
import subprocess
from pathlib import Path

import pyarrow as pa

ROOT = Path(__file__).resolve().parent.parent
STOOK = str(ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "stook")


def run(*arguments, program=(STOOK,), **options):
    options.setdefault("stdout", subprocess.PIPE)
    return subprocess.run([*program, *map(str, arguments)], stderr=subprocess.PIPE, timeout=120, **options)


def fails(*arguments, **options):
    """The message of a command that must fail before it writes anything."""
    done = run(*arguments, **options)
    assert (done.returncode, done.stdout) == (1, b""), done.stderr
    return done.stderr.decode()


def query(sql, *arguments, **options):
    done = run("--format", "arrow", *arguments, sql, **options)
    assert done.returncode == 0, f"{done.stderr.decode()}{sql}"
    table = pa.ipc.open_stream(done.stdout).read_all()
    table.validate(full=True)
    return table


def rows(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))
