"""Random queries over random files, against DuckDB.

For a long run, set STOOK_SEEDS to a range such as 1000:5000.
"""

import pytest
from command import query
from differential import SEEDS, check_seed


@pytest.mark.parametrize("seed", SEEDS)
def test_answers_are_duckdbs(seed, tmp_path):
    check_seed(seed, tmp_path, query)
