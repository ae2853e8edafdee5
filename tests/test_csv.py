"""CSV as people save it."""

import datetime as dt
import gzip
import subprocess
from decimal import Decimal

import pyarrow as pa
import pytest
from command import STOOK, fails, query, rows, run

CLEAN = "city,day,amount\nTromsø,2024-01-15,1234.5\nBergen,2024-02-03,20\nTromsø,2024-03-04,\n"
ROWS = [
    ("Tromsø", dt.date(2024, 1, 15), 1234.5),
    ("Bergen", dt.date(2024, 2, 3), 20.0),
    ("Tromsø", dt.date(2024, 3, 4), None),
]
# More than a sample holds.
MANY = 100_000


def replaced(*pairs):
    text = CLEAN
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        text = text.replace(old, new)
    return text


def quoted(quote):
    return "".join(",".join(quote + it + quote for it in line.split(",")) + "\n" for line in CLEAN.split())


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def days(*spelled):
    return replaced("2024-01-15", spelled[0], "2024-02-03", spelled[1], "2024-03-04", spelled[2])


SAVED = {
    "windows": "\ufeff" + replaced("\n", "\r\n"),
    "doubled returns": replaced("\n", "\r\r\n"),
    "old mac": replaced("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": replaced(",", "\t"),
    "bars": replaced(",", "|"),
    "spaces after commas": replaced(",", ", "),
    "decimal comma": replaced(",", ";", "1234.5", "1234,5"),
    "thousands points": replaced(",", ";", "1234.5", "1.234,5"),
    "thousands commas": replaced("1234.5", '"1,234.50"'),
    "all quoted": quoted('"'),
    "single quotes": quoted("'"),
    "titles": "Report,,\n,,\n" + CLEAN,
    "title with a comma": "Sales, January\n" + CLEAN,
    "facts above": "From,here\nTo,there\n\n" + CLEAN,
    "comments": "# Exported today\n# From: here\n\n" + CLEAN,
    "sep line": "sep=;\n" + replaced(",", ";"),
    "empty rows": replaced("20\n", "20\n\n  \n") + ",,\n,,\n\n",
    "last delimiter": replaced("\n", ",\n"),
    "missing values": replaced(",\n", ",N/A\n"),
    "day first": days("15/01/2024", "03/02/2024", "04/03/2024"),
    "month first": days("1/15/24", "2/3/24", "3/4/24"),
    "dotted": days("15.01.2024", "03.02.2024", "04.03.2024"),
    "month names": days("15-Jan-24", "3 February 2024", '"Mar 4, 2024"'),
    "unicode text": replaced(",", "\t").encode("utf-16"),
    "gzip members": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    "zstd frames": zstd(CLEAN[:20].encode()) + zstd(CLEAN[20:].encode()),
}


@pytest.fixture
def file(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return f"'{tmp_path / name}'"

    return write


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_it_is_saved_gives_the_clean_rows(way, file):
    content = SAVED[way].encode() if isinstance(SAVED[way], str) else SAVED[way]
    assert rows(query(f"SELECT city, day, amount FROM {file(content)}")) == ROWS
    assert rows(query("SELECT city, day, amount FROM stdin", input=content)) == ROWS


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ("0042 042 42", ["0042", "042", "42"]),
        ("+47 47", ["+47", "47"]),
        ("9223372036854775808 9223372036854775809", [Decimal(2**63), Decimal(2**63 + 1)]),
        ("9007199254740993 9007199254740992 0.5", ["9007199254740993", "9007199254740992", "0.5"]),
        ("12 NA NULL \\N 30", [12, None, None, None, 30]),
        ('NA x ""', ["NA", "x", ""]),
        ("NA NA", ["NA", "NA"]),
        ("1 2.5e1 -inf", [1.0, 25.0, -float("inf")]),
        ("true FALSE", [True, False]),
        ("1.2.3 1.2.24", ["1.2.3", "1.2.24"]),
        ("13:05 1:05:01.5", [dt.time(13, 5), dt.time(1, 5, 1, 500000)]),
        ("2024-01-02 2024-01-02T03:04", [dt.datetime(2024, 1, 2), dt.datetime(2024, 1, 2, 3, 4)]),
        ("2024-01-02T03:04:00+01:00", [dt.datetime(2024, 1, 2, 2, 4, tzinfo=dt.UTC)]),
    ],
)
def test_a_type_fits_all_values_and_keeps_them_apart(values, expected, file):
    text = "k;v\n" + "".join(f"a;{value}\n" for value in values.split())
    found = query(f"SELECT v FROM {file(text)}")["v"].to_pylist()
    assert (found, list(map(type, found))) == (expected, list(map(type, expected)))


@pytest.mark.parametrize("form", ["file", "gzip", "pipe"])
@pytest.mark.parametrize(
    ("early", "late", "sql", "expected"),
    [
        ("1", "0.25", "SELECT sum(v) FROM t", [(15 * MANY + 0.25,)]),
        ("42", "042", "SELECT v FROM t GROUP BY v ORDER BY v", [("042",), ("42",)]),
        ("", "7", "SELECT sum(v), count(v) FROM t", [(7, 1)]),
        ("NA", "7", "SELECT sum(v) FROM t", [(7,)]),
        ("1", "x1", "SELECT count(*) FROM t WHERE v = 'x1'", [(1,)]),
        ("01/02/2024", "01/13/2024", "SELECT min(v) FROM t", [(dt.date(2024, 1, 2),)]),
    ],
)
def test_a_late_value_widens_the_type(early, late, sql, expected, form, file):
    content = ("k,v\n" + f"a,{early}\n" * 15 * MANY + f"a,{late}\n").encode()
    path = "stdin" if form == "pipe" else file(gzip.compress(content, 1) if form == "gzip" else content)[1:-1]
    assert rows(query(sql, f"--table=t={path}", input=content if form == "pipe" else b"")) == expected


def test_rows_that_stream_out_have_their_final_type(file):
    result = query("SELECT * FROM " + file("v,w\n" + "1,2\n" * 20 * MANY + "0.5,x\n"))
    assert (result.schema.types, len(result)) == ([pa.float64(), pa.large_string()], 20 * MANY + 1)


def test_a_pipe_with_no_room_for_a_copy_fails_only_if_it_must_start_again():
    content = b"k,v\n" + b"a,1\n" * 20 * MANY
    arguments = ["SELECT sum(v) FROM stdin", "--temp-dir=/no/such/folder"]
    assert rows(query(*arguments, input=content)) == [(20 * MANY,)]
    message = fails(*arguments, input=content + b"a,0.5\n")
    assert all(part in message for part in [f"line {20 * MANY + 2}", "column 'v'", "types"])


@pytest.mark.parametrize(
    ("value", "option", "expected"),
    [
        ("01/02/2024", "dateformat = '%d/%m/%Y'", dt.date(2024, 2, 1)),
        ("01/02/2024 10:00", "dateformat = '%m/%d/%Y'", dt.datetime(2024, 1, 2, 10)),
        ("24/01/31", "dateformat = '%y/%m/%d'", dt.date(2024, 1, 31)),
        ("1,234", "decimal_separator = ','", 1.234),
        ("1,234", "decimal_separator = '.'", 1234),
    ],
)
def test_two_readings_are_an_error_that_names_the_option(value, option, expected, file):
    path = file("k;v\n" + f"a;{value}\n" * MANY)
    message = fails(f"SELECT max(v) FROM {path}")
    assert "column 'v'" in message and option.split()[0] in message
    assert rows(query(f"SELECT max(k) FROM {path}")) == [("a",)]
    assert rows(query(f"SELECT max(v) FROM read_csv({path}, {option})")) == [(expected,)]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a;1\n", "delim = ';', header = false, names = ['s', 'm']", {"s": ["a"], "m": [1]}),
        ("a,1\nb,2\n", "", {"column0": ["a", "b"], "column1": [1, 2]}),
        ("a,0042\nb,2\n", "", {"column0": ["a", "b"], "column1": ["0042", "2"]}),
        ("a,\nb,2\n", "", {"column0": ["a", "b"], "column1": [None, 2]}),
        (",k\n0,a\n", "", {"column0": [0], "k": ["a"]}),
        ("k,2023,2024\na,1,2\n", "", {"k": ["a"], "2023": [1], "2024": [2]}),
        ("2023,2024\n2020,2022\n", "", {"column0": [2023, 2020], "column1": [2024, 2022]}),
        ("a,b\nc,d\n", "", {"a": ["c"], "b": ["d"]}),
        ("a,b\n", "header = false", {"column0": ["a"], "column1": ["b"]}),
        ("k,2020\na,1\n", "header = true", {"k": ["a"], "2020": [1]}),
        (",v,V\n0,1,2\n", "", {"column0": [0], "v": [1], "V_1": [2]}),
        ("k,v\n,\na,1\n", "", {"k": [None, "a"], "v": [None, 1]}),
        ("k,v\n,\n", "types = ['VARCHAR', 'INT']", {"k": [None], "v": [None]}),
        ("k,v\n007,1.5\n", "types = {'K': 'INT', 'v': 'DECIMAL(4,2)'}", {"k": [7], "v": [Decimal("1.50")]}),
        ("1,2\n", "columns = {'a': 'TEXT', 'b': 'DOUBLE'}", {"a": ["1"], "b": [2.0]}),
        ('k,v\n"a,1\n', "quote = ''", {"k": ['"a'], "v": [1]}),
        ("k,v\n-,-99\n,3\n", "nullstr = ['-', '-99']", {"k": [None, ""], "v": [None, 3]}),
        ("x,y\nk,v\na,b\n", "skip = 1", {"k": ["a"], "v": ["b"]}),
        ("k\n1\n", "all_varchar = true", {"k": ["1"]}),
        ("d\n20240102\n", "dateformat = '%Y%m%d'", {"d": [dt.date(2024, 1, 2)]}),
        ("k\ncafé\n".encode("latin-1"), "encoding = 'latin-1'", {"k": ["café"]}),
        ("a\x011\nb\x01\\N\n", "", {"column0": ["a", "b"], "column1": [1, None]}),
    ],
)
def test_options_and_headers(content, options, expected, file):
    call = ", ".join(filter(None, [file(content), options]))
    assert query(f"SELECT * FROM read_csv({call})").to_pydict() == expected


@pytest.mark.parametrize("before", [1, MANY])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"b,3,x", "it has 3 fields, not 2"),
        (b"b", "it has 1 field, not 2"),
        (b'"b"c,3', "text follows a closing quote"),
        (b"caf\xe9,3", "it is not UTF-8; name its encoding"),
        (b"b,three", "column 'v' is Int32, and 'three' is not"),
    ],
)
def test_a_bad_row_is_named_or_counted(row, cause, before, file):
    path = file(b"k,v\n" + b'"a\nb",1\n' * before + row + b"\na,1\n")
    sql, line = f"SELECT sum(v) FROM read_csv({path}, types = {{'v': 'INT'}}", 2 * before + 2
    assert f"cannot read {path}: line {line}: {cause}" in fails(sql + ")")
    done = run(sql + ", ignore_errors = true)")
    assert done.stdout.split()[1] == str(before + 1).encode()
    assert f"skipped 1 bad row; the first is at line {line} of {path}" in done.stderr.decode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b'k,v\na,"1\n', "line 2: a quote is never closed"),
        (gzip.compress(b"k,v\n" + b"a,1\n" * MANY)[:-9], "cut short"),
        (zstd(b"k,v\n" + b"a,1\n" * MANY)[:-4], "cut short"),
        ("k,v\na,1\n".encode("utf-16-le"), "encoding"),
        (b"PK\x03\x04" + bytes(40), "save it as CSV"),
        (b"k,v\na,1\n" + b"b" * 20_000_000 + b",1", "line 3 is longer than the limit of 16 MiB"),
        (b"k,v\na,1\nb,12 kg\n", "column 'v' is text, because of the value '12 kg'"),
        (b"k,v\na,1\nk,v,w\n" + b"b,1,2\n" * 9, "line 3: it has 3 fields"),
        (b"x,v\na,1\n\nk,u,w\n" + b"b,1,2\n" * 9, "line 4: it has 3 fields"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_read_names_the_cause(content, cause, file):
    assert cause in fails(f"SELECT sum(v) FROM {file(content)}")


def test_a_quote_that_takes_in_other_rows_is_not_skipped(file):
    path = file('k,v\na,1\n"b,2\n' + "c,1\n" * MANY)
    assert "line 3: a quote" in fails(f"SELECT count(*) FROM read_csv({path}, ignore_errors = true)")


def test_lines_from_a_pipe_are_counted_as_uniq_would():
    lines = "".join(f"{line}\n" for line in ["", "b", "a, c", "b", "b", ""])
    sql = "SELECT column0, count(*) FROM stdin GROUP BY 1 ORDER BY 1"
    done = subprocess.run([STOOK, "--no-header", sql], input=lines, capture_output=True, text=True)
    assert done.stdout == 'column0,count(*)\n"a, c",1\nb,3\n,2\n'
    assert rows(query("FROM read_csv('/dev/stdin', delim = ' ', names = ['k'])", input=b"a 1\n")) == [
        ("a", 1)
    ]
