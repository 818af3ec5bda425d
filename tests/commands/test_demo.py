import os
import re

import pytest

from tests.helpers import burn


@pytest.mark.slow
def test_the_demo_warns_stops_shows_the_status_and_leaves_nothing(tmp_path):
    shown = burn("demo", TMPDIR=str(tmp_path)).stdout
    assert re.search(r"burn WARN.*burn STOP.*burn resume.*Verdict.*runaway +- +STOP", shown, re.DOTALL)
    assert "call 21  429" in shown
    assert os.listdir(tmp_path) == os.listdir(os.environ["HOME"]) == []
