import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from burnguard.errors import BurnError
from burnguard.setup import wiring
from burnguard.setup.wiring import changes, merge
from burnguard.setup.wiring.contract import Scope
from burnguard.setup.wiring.yaml_text import YamlText

THEIRS = """\
# top é😀
model:   {default: 'm'}  # aligned
hooks:  # mine
    pre_tool_call:
    -   command: check   # why
        timeout: 5
    # between
    on_session_end:
        - command: >
            folded
            text

# below
on: yes
"""
SAVED = {
    "theirs": THEIRS,
    "crlf": THEIRS.replace("\n", "\r\n"),
    "bom": "\ufeff" + THEIRS,
    "no last newline": "model: m # why",
    "only comments": "# nothing yet\n",
    "empty": "",
    "markers": "---\nmodel: m\n...\n",
    "empty hooks": "hooks: {}  # none yet\nmodel: m\n",
    "empty list": "hooks:\n  pre_tool_call: []\n",
    "flow": "hooks: {pre_tool_call: [{command: check, timeout: 2}]}\n",
    "json": '{"model": "m"}\n',
    "block text last": "prompt: |\n  a\n  # b\n",
    "blank last": "a:\n  b:\n# end\n",
    "alias last": "a: &x\n  b: 1\nc: *x\n",
    "anchored": "hooks: &mine\n  on_session_end: []\n1: one\n",
}


@pytest.fixture
def file(tmp_path):
    return wiring.load("hermes").files(Scope(tmp_path))[0]._replace(path=tmp_path / "config.yaml")


def run(step, file, home):
    if change := step(file, home):
        changes.apply(change, home, private=True)
    return file.path.read_bytes().decode()


def commands(text):
    return list(merge.commands(YAML(typ="safe").load(text)))


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_comments_survive_and_unwiring_gives_back_the_same_bytes(text, file, home):
    file.path.write_bytes(text.encode())
    wired = run(changes.wire, file, home)
    assert commands(wired).count(file.settings["hooks"]["pre_tool_call"][0]["command"]) and len(commands(wired)) == 6
    assert re.findall("#.*\\S", wired) == re.findall("#.*\\S", text)
    assert changes.wire(file, home) is None
    assert run(changes.unwire, file, home) == text


@pytest.mark.parametrize("text", ["hooks:\n  # off\nb: 1\n", "hooks: null # off\n", "hooks:\n  pre_tool_call: # off\n"])
def test_a_key_with_no_value_is_filled(text, file, home):
    file.path.write_text(text)
    wired = run(changes.wire, file, home)
    assert (len(commands(wired)), "# off" in wired) == (6, True)
    assert not commands(run(changes.unwire, file, home) + "\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("a: [1\nb: 2\n", "line 2"), ("k: secret\nk: secret\n", "duplicate"), ("a: &x {}\nhooks: *x\n", "anchor")],
)
def test_what_cannot_be_edited_is_named(text, cause, file, home):
    file.path.write_text(text)
    with pytest.raises(BurnError, match=cause) as error:
        changes.wire(file, home)
    assert "secret" not in str(error.value)


@given(st.integers(2, 6), st.booleans(), st.integers(20, 200), st.sampled_from([None, False, True]))
@pytest.mark.slow
def test_a_file_that_hermes_has_saved_again_is_repaired_and_unwired(file, home, indent, indented, width, flow):
    yaml, out = YAML(typ="safe", pure=True), io.StringIO()
    yaml.indent(mapping=indent, sequence=2 + 2 * indented, offset=2 * indented)
    yaml.width, yaml.default_flow_style = width, flow
    moved = YamlText().load(YamlText().dump(file.settings).replace("-S -E", "-E"))
    yaml.dump({"a": 1, **moved, "z": [1]}, out)
    file.path.write_text(out.getvalue())
    assert YamlText().load(run(changes.wire, file, home)) == {"a": 1, **file.settings, "z": [1]}
    assert YamlText().load(run(changes.unwire, file, home)) == {"a": 1, "z": [1]}
