"""The prompt, the progress bar and the fitted table, in a pseudo-terminal."""

import os

import pexpect
import pytest
from command import STOOK

ENDLESS = "SELECT max(i % 7) FROM range(1000000000000) t(i);"


@pytest.fixture
def start(tmp_path):
    def start(*arguments):
        environment = {**os.environ, "TERM": "xterm", "XDG_STATE_HOME": str(tmp_path)}
        options = {"dimensions": (24, 60), "encoding": "utf-8", "timeout": 60, "cwd": tmp_path}
        started.append(pexpect.spawn(STOOK, list(arguments), env=environment, **options))
        return started[-1]

    started = []
    (tmp_path / "sales.csv").write_text("Region,amount\nnorth,20\nnorth,22\n")
    yield start
    for child in started:
        child.close(force=True)


def enter(child, keys, shown):
    child.expect_exact("stook> ")
    child.send(keys)
    child.expect_exact(shown)


def test_the_prompt_completes_remembers_and_outlives_ctrl_c(start):
    child = start("--table=shops=sales.csv")
    enter(child, "SELECT reg\t, sum(amo\t)\rFROM sho\t GROUP BY 1;\r", "north            42")
    enter(child, "SELECT max(amount) FROM 'sal\t;\r", "(1 row)")
    enter(child, "SELECT nothing;\r", "there is no column 'nothing'")
    enter(child, ENDLESS + "\r", "1s")
    child.sendintr()
    child.expect_exact("the query was cancelled")
    enter(child, "SELECT 6 * 9;\r", "54")
    enter(child, "\x04", pexpect.EOF)
    assert child.wait() == 0
    enter(start(), "\x1b[A\r", "54")


def test_a_long_query_shows_its_rate_and_the_time_left(start, tmp_path):
    (tmp_path / "long.csv").write_text("k\n" + "word\n" * 20_000_000)
    child = start("SELECT max(md5(repeat(k, 2000))) FROM 'long.csv'")
    child.expect(r"\d+% +[\d,]+ rows/s +\d+\w left")


def test_a_table_fits_the_terminal_and_shows_both_ends(start):
    sql = "SELECT i, repeat('東', 50) AS wide, i * 1000000007 AS big, repeat('x', 50) AS x, 1e-9 AS a, x AS b"
    lines = start(sql + " FROM range(1000) t(i) ORDER BY i").read().splitlines()
    assert max(len(line) + line.count("東") for line in lines) <= 60
    assert [line.split()[0] for line in lines[21:24]] == ["19", "…", "980"]
    assert "999000006993" in lines[-2] and lines[-1] == "(1000 rows, 40 shown; 5 of 6 columns)"


@pytest.mark.parametrize("option", ["--format=json", "--format=markdown", "--format=tsv", "--chart"])
def test_no_format_lets_a_control_character_through(option, start):
    shown = start(option, """SELECT chr(27) || chr(155) || chr(8238) AS "\x1b", 1""").read()
    assert "1" in shown and not set(shown) & set("\x1b\x9b\u202e")
