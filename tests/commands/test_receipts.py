import json

import pytest

from burnguard import Guard
from tests.helpers import burn


@pytest.fixture
def verify(tmp_path):
    """Export six receipts of two sessions, and verify an altered copy on another machine."""
    for n in range(6):
        Guard(f"secret-name-{n % 2}").before_spawn(0)
    lines = burn("receipts", "export").stdout.splitlines()
    (tmp_path / "key").write_text(burn("receipts", "key").stdout)

    def verify(alter):
        (tmp_path / "export").write_text("\n".join(alter(lines)))
        elsewhere = str(tmp_path / "elsewhere")
        return burn(
            "receipts", "verify", tmp_path / "export", "--key", tmp_path / "key", check=False, BURN_HOME=elsewhere
        )

    assert "secret-name" not in "".join(lines)
    return verify


@pytest.mark.slow
def test_an_export_verifies_elsewhere_and_every_alteration_is_named(verify):
    assert verify(lambda ls: ["\ufeff" + ls[0], *(f"{line}\r" for line in ls[1:])]).stdout == "6 receipts verified.\n"
    for alter, cause in [
        (lambda ls: [ls[0].replace('"OK"', '"WARN"'), *ls[1:]], "line 1 was edited"),
        (lambda ls: ['{"verdict":"STOP",' + ls[0][1:], *ls[1:]], "line 1 is not a receipt"),
        (lambda ls: ls[:2] + ls[3:], "dropped or reordered"),
        (lambda ls: [ls[2], ls[1], ls[0], *ls[3:]], "dropped or reordered"),
        (lambda ls: [ls[1], ls[0], *ls[2:]], "in that order"),
        (lambda ls: ls[1:], "first or last"),
        (lambda ls: ls[:5] + ls[6:], "first or last"),
        (lambda ls: ls[1::2] + ls[6:], "first or last"),
        (lambda ls: ls[:4], "was cut"),
        (lambda ls: [], "was cut"),
        (lambda ls: ls + ls[:1], "after the seal"),
    ]:
        done = verify(alter)
        assert (done.returncode, cause in done.stderr) == (1, True), done.stderr


def test_a_receipt_holds_the_counts_and_coverage():
    Guard("s").before_spawn(1)
    receipt = json.loads(burn("receipts", "export", "s").stdout.splitlines()[0])
    assert receipt["counts"] == {"spawns": 1, "depth": 2, "tokens": None, "estimatedTokens": 0}
    assert (receipt["host"], receipt["verdict"], receipt["coverage"]["usage"]) == ("api", "OK", "missing")


def test_another_machines_key_fails(tmp_path):
    Guard("s").before_spawn(0)
    (tmp_path / "key").write_text(burn("receipts", "key", BURN_HOME=str(tmp_path / "other")).stdout)
    assert "another key" in burn("receipts", "verify", "--key", tmp_path / "key", check=False).stderr
