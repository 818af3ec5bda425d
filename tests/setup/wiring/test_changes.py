import json
import os
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnguard.errors import BurnError
from burnguard.setup import wiring
from burnguard.setup.wiring import changes, merge, reading
from burnguard.setup.wiring.command import MARK
from burnguard.setup.wiring.contract import OwnFile, Scope, SharedFile
from burnguard.setup.wiring.json_text import JsonText

THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "/opt/burnguard-notify é😀"}]}
USER = {"model": "opus", "hooks": {"PreToolUse": [THEIRS], "Stop": [], "Notification": [THEIRS]}, "n": 1.50}
OLD = {"type": "command", "command": f"{MARK} exec /gone/python"}
PRETTY = json.dumps(USER, indent=2, ensure_ascii=False)
SAVED = {
    "two spaces": PRETTY + "\n",
    "no last newline": PRETTY,
    "tabs": json.dumps(USER, indent="\t"),
    "one line": json.dumps(USER, separators=(",", ":")),
    "crlf": PRETTY.replace("\n", "\r\n") + "\r\n",
    "bom": "\ufeff" + PRETTY,
    "empty": "",
    "blank": " \n",
    "empty object": "{}\n",
    "open object": "{\n}\n",
    "empty hooks": '{\n    "hooks": { }\n}',
    "escaped key": '{"\\u0068ooks": {}, "n": 1.50E+3}',
}


def file_of(host, tmp_path, **place):
    (file,) = wiring.load(host).files(Scope(tmp_path, **place))
    return file._replace(path=tmp_path / "made" / "settings.json", only_keys=())


def save(file, text):
    file.path.parent.mkdir(exist_ok=True)
    file.path.write_bytes(text if isinstance(text, bytes) else text.encode())


def run(step, file, home):
    if change := step(file, home):
        changes.apply(change, home, private=True)
    return change


@pytest.mark.parametrize("host", ["claude", "codex", "cursor"])
@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_wiring_is_idempotent_and_unwiring_gives_back_the_same_bytes(host, text, tmp_path, home):
    save(file := file_of(host, tmp_path), text)
    run(changes.wire, file, home)
    wired = file.path.read_bytes()
    assert sorted(merge.commands(json.loads(wired))) == sorted(merge.commands(file.settings))
    assert wired.startswith(b"\xef\xbb\xbf") == (text.startswith("\ufeff") and host == "claude")
    assert "\r" not in text or b"\n" not in wired.replace(b"\r\n", b"")
    assert run(changes.wire, file, home) is None
    run(changes.unwire, file, home)
    assert file.path.read_bytes() == text.encode()


@pytest.mark.parametrize("indent", [2, 4, "\t"])
def test_new_entries_follow_the_users_and_their_layout(indent, tmp_path, home):
    save(file := file_of("claude", tmp_path), json.dumps(USER, indent=indent, ensure_ascii=False))
    run(changes.wire, file, home)
    merged = json.loads(text := file.path.read_text())
    assert text == json.dumps(merged, indent=indent, ensure_ascii=False)
    assert merged["hooks"]["PreToolUse"] == [THEIRS, *file.settings["hooks"]["PreToolUse"]]
    assert list(merged["hooks"])[:3] == list(USER["hooks"])


@pytest.mark.parametrize(
    "text",
    [
        '// top\n{\n  "version": 1, // why\n  "hooks": {\n    "stop": [{"command": "x"}] // mine\n  }\n} // end',
        '{\r\n  /* "hooks": {} */\r\n  "hooks": {\r\n    // none yet\r\n  }\r\n}',
        '{"hooks": {"stop": [ /* a */ {"command": "x"} /* b */ ]}}',
    ],
)
def test_comments_stay_where_the_host_reads_them(text, tmp_path, home):
    save(file := file_of("cursor", tmp_path), text)
    run(changes.wire, file, home)
    assert not list(merge.to_wire(reading.settings_of(file), file.settings))
    run(changes.unwire, file, home)
    assert file.path.read_bytes() == text.encode()


@pytest.mark.parametrize(
    ("host", "text", "cause"),
    [
        ("claude", '{\n  // mine\n  "a": 1}', "line 2, column 3: JSON has no comments"),
        ("claude", '{"a": 1,\n}', "trailing comma"),
        ("cursor", '/* a\nb */ {"a": 1,\n}', "trailing comma"),
        ("claude", '{"a": ', "line 1"),
        ("claude", '{"a": NaN}', "no NaN"),
        ("claude", '{"hooks": {}, "hooks": {}}', "'hooks' is set twice"),
        ("claude", "[]", "the whole file must be an object"),
        ("claude", '{"hooks": null}', "hooks must be an object"),
        ("claude", '{"hooks": {"Stop": {}}}', "hooks.Stop must be a list"),
        ("claude", "{}".encode("utf-16"), "UTF-8"),
        ("claude", "{}".encode("utf-16-le"), "UTF-8"),
        ("claude", '{"a": "é"}'.encode("cp1252"), "UTF-8"),
        pytest.param("claude", "[" * 200_000, "(recursion|Stack overflow)", id="deep"),
        pytest.param("claude", " " * (3 << 20), "more than", id="large"),
    ],
)
def test_a_file_that_the_host_cannot_read_is_refused_with_the_cause(host, text, cause, tmp_path, home):
    save(file := file_of(host, tmp_path), text)
    with pytest.raises(BurnError, match=f"settings.json: .*{cause}"):
        changes.wire(file, home)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([THEIRS, {"hooks": [OLD]}, THEIRS], "theirs ours theirs"),
        ([{"hooks": [OLD]}, THEIRS, {"hooks": [OLD]}], "ours theirs"),
        ([{"matcher": "Bash", "hooks": [OLD]}, THEIRS], "ours theirs"),
        ([{"matcher": "Bash", "hooks": [*THEIRS["hooks"], OLD]}], "theirs ours"),
    ],
)
def test_a_stale_entry_is_repaired_where_it_stands(before, after, tmp_path, home):
    save(file := file_of("codex", tmp_path), json.dumps({"hooks": {"Stop": before, "Dropped": [{"hooks": [OLD]}]}}))
    run(changes.wire, file, home)
    hooks, groups = reading.settings_of(file)["hooks"], {"theirs": THEIRS, "ours": file.settings["hooks"]["Stop"][0]}
    assert hooks["Stop"] == [groups[word] for word in after.split()]
    assert "Dropped" not in hooks


def test_a_hook_that_the_user_put_into_burns_group_stays(tmp_path, home):
    (mine,) = THEIRS["hooks"]
    save(file := file_of("codex", tmp_path), json.dumps({"hooks": {"Stop": [{"hooks": [OLD, mine]}]}}, indent=2))
    run(changes.wire, file, home)
    ours = file.settings["hooks"]["Stop"][0]["hooks"][0]
    assert reading.settings_of(file)["hooks"]["Stop"] == [{"hooks": [ours, mine]}]
    run(changes.unwire, file, home)
    assert reading.settings_of(file) == {"hooks": {"Stop": [{"hooks": [mine]}]}}


def test_what_the_user_added_since_stays_with_what_it_needs(tmp_path, home):
    run(changes.wire, file := file_of("cursor", tmp_path), home)
    settings = reading.settings_of(file)
    settings["hooks"]["stop"].append({"command": "mine"})
    save(file, json.dumps(settings))
    run(changes.unwire, file, home)
    assert reading.settings_of(file) == {"version": 1, "hooks": {"stop": [{"command": "mine"}]}}


def test_a_new_file_and_its_folder_go_again_even_after_a_repair(tmp_path, home):
    run(changes.wire, file_of("cursor", tmp_path), home)
    run(changes.wire, file := file_of("cursor", tmp_path, closed=True), home)
    assert stat.S_IMODE(file.path.stat().st_mode) == 0o600
    run(changes.unwire, file, home)
    assert not list(tmp_path.iterdir())


def test_unwiring_needs_no_record(tmp_path, home):
    save(file := file_of("claude", tmp_path), text := '{\n  "model": "opus"\n}\n')
    run(changes.wire, file, home)
    run(changes.unwire, file, tmp_path / "another state")
    assert file.path.read_text() == text


def test_a_symlink_and_its_targets_mode_stay(tmp_path, home):
    file, target = file_of("claude", tmp_path), tmp_path / "dotfile"
    target.write_text("{}")
    target.chmod(0o640)
    file.path.parent.mkdir()
    file.path.symlink_to("../dotfile")
    for step in (changes.wire, changes.unwire):
        run(step, file, home)
        assert (MARK in target.read_text()) == (step is changes.wire)
        assert (os.readlink(file.path), stat.S_IMODE(target.stat().st_mode)) == ("../dotfile", 0o640)


@pytest.mark.parametrize(
    ("disturb", "cause"),
    [(lambda path: path.write_text("{ }"), "changed in the meantime"), (lambda path: path.chmod(0o444), "read-only")],
)
def test_a_file_that_must_not_be_replaced_is_not(disturb, cause, tmp_path, home):
    save(file := file_of("claude", tmp_path), "{}")
    change = changes.wire(file, home)
    disturb(file.path)
    with pytest.raises(BurnError, match=cause):
        changes.apply(change, home, private=True)
    assert MARK not in file.path.read_text()


def test_a_file_of_burns_own_never_replaces_someone_elses(tmp_path, home):
    file = OwnFile(tmp_path / "plugins" / "burn.js", f"// {MARK}\n")
    run(changes.wire, file, home)
    run(changes.wire, file._replace(text=f"// {MARK} newer\n"), home)
    assert "newer" in file.path.read_text()
    run(changes.unwire, file, home)
    assert not list(tmp_path.iterdir())
    save(file, "mine")
    assert changes.unwire(file, home) is None
    with pytest.raises(BurnError, match="not burn's"):
        changes.wire(file, home)


def test_other_shapes_need_only_data(tmp_path, home):
    settings = {"plugins": {"allow": ["burn"], "entries": {"burn": {"enabled": True}}}, "statusLine": OLD}
    save(file := SharedFile(tmp_path / "other.json", settings, JsonText()), text := '{"plugins": {"allow": ["mine"]}}')
    run(changes.wire, file, home)
    assert reading.settings_of(file) == {**settings, "plugins": {**settings["plugins"], "allow": ["mine", "burn"]}}
    run(changes.unwire, file, home)
    assert file.path.read_text() == text
    save(file, '{"statusLine": {"command": "mine"}}')
    with pytest.raises(BurnError, match="statusLine is already set"):
        changes.wire(file, home)


def test_a_trailing_comma_stays():
    syntax, text = JsonText(), '{\n  "a": 1, // one\n}'
    assert (added := syntax.add(text, ("b",), 2)) == '{\n  "a": 1, // one\n  "b": 2,\n}'
    assert syntax.remove(added, ("b",)) == text


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
events = st.dictionaries(st.sampled_from(["Stop", "stop", "PreToolUse", "Other"]), st.lists(values, max_size=3))


@given(
    host=st.sampled_from(["claude", "cursor"]),
    settings=st.fixed_dictionaries({}, optional={"a": values, "hooks": events, "version": st.just(1), "z": values}),
    indent=st.sampled_from([None, 0, 1, 4, "\t"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    ascii=st.booleans(),
)
def test_any_settings_come_back(host, settings, indent, newline, ascii, tmp_path, home):
    text = json.dumps(settings, indent=indent, ensure_ascii=ascii).replace("\n", newline)
    save(file := file_of(host, tmp_path), text)
    assert run(changes.wire, file, home)
    run(changes.unwire, file, home)
    assert file.path.read_bytes() == text.encode()
