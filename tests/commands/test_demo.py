import os
import re

import pytest

from tests.helpers import burn


@pytest.mark.slow
def test_the_demo_stops_a_loop_and_then_a_budget_and_leaves_nothing(tmp_path):
    shown = burn("demo", TMPDIR=str(tmp_path)).stdout
    assert re.search(r"try 10 .*\nburn STOP: repeated call.*\n.*burn resume", shown) and "try 11" not in shown
    assert re.search(
        r"\$0\.90 so far.*burn STOP: session budget.*costly .*\$0\.90 +STOP session budget", shown, re.DOTALL
    )
    assert "burn WARN: repeated call" in shown and max(map(len, shown.splitlines())) <= 80
    assert os.listdir(tmp_path) == os.listdir(os.environ["HOME"]) == []
