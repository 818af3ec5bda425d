"""A state directory and a save as 0.2.0 wrote them. Every later release must open them, so never change them."""

import json
import shutil
from pathlib import Path

import pytest

from burnguard.gateway.prune import prune
from tests.driver import Driver
from tests.faults.make_version_2 import START, figures, stored_classes
from tests.helpers import Clock, burn_json
from tests.undo.scene import UNCOMMITTED, Scene

SAMPLE = Path(__file__).parent / "version-2"
FIGURES = json.loads((SAMPLE / "figures.json").read_text())


@pytest.fixture
def run(home):
    shutil.copytree(SAMPLE / "state", home)
    return Driver(home, "recent", Clock(START + 9 * 86_400_000 + 100_000))


def test_it_opens_whole(run):
    assert run.gateway.journal.verify()[1] == []
    assert figures() == FIGURES


def test_every_class_and_field_keeps_its_stored_name():
    classes = stored_classes()
    for line in (SAMPLE / "names.txt").read_text().splitlines():
        kind, _, fields = line.partition(":")
        assert set(fields.split()) <= set(classes[kind].__struct_encode_fields__), kind


def test_its_export_verifies_with_its_public_key_alone():
    receipts = (SAMPLE / "receipts.jsonl").read_text().count('"type":"receipt"')
    verified = burn_json("receipts", "verify", SAMPLE / "receipts.jsonl", "--key", SAMPLE / "burn.pub")
    assert verified["receipts"] == receipts > 0


def test_work_goes_on_from_it(run):
    assert run.spawn().blocked and run.other("pruned").spawn().blocked
    prune(run.gateway, 0)
    assert figures()["status"] == FIGURES["status"]


def test_its_save_comes_back(run):
    scene = Scene()
    scene.sh("rm docs/draft.md")
    shutil.copytree(SAMPLE / "burn-saves", scene.top / ".git/burn-saves")
    (save,) = scene.saves()
    scene.undo(save["id"])
    assert scene.text("docs/draft.md") == UNCOMMITTED["docs/draft.md"]
