"""Runs the examples of the README and the guide."""

import doctest
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from command import ROOT, STOOK


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)
    assert found
    return found


@pytest.fixture(params=["README.md", "docs/guide.md"])
def page(request, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(STOOK).parent), prepend=os.pathsep)
    return request.param


def test_commands_print_what_is_shown(page):
    for example in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.M)[1:]:
        # A command goes on in indented lines.
        command, shown = re.match(r"(.*\n(?:    .*\n)*)((?:.*\n)*)", example).groups()
        assert subprocess.check_output(command, shell=True, text=True) == shown, command


def test_python_prints_what_is_shown(page):
    examples = doctest.DocTestParser().get_doctest("".join(blocks(page, "python")), {}, page, page, 0)
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted > 0 and outcome.failed == 0
