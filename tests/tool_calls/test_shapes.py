import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnguard.guards.action import Delete, Edit, Patch, Read, Replacement, Shell, Write
from burnguard.tool_calls.shapes import actions

PATCH = "*** Begin Patch\n*** Delete File: a\n*** End Patch"
EDIT = Edit("a", (Replacement("x", "y"),))


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("anything", {"command": "ls"}, Shell("ls")),
        ("terminal", {"commands": ["cd /", "ls"]}, Shell("cd /\nls")),
        ("local_shell", {"command": ["sh", "-c", "ls -l"]}, Shell("sh -c 'ls -l'")),
        ("runBash", {"script": "ls", "timeout": 3}, Shell("ls")),
        ("shell", "ls", Shell("ls")),
        ("Python_REPL", {"query": "print(1)"}, Shell("python3 -c 'print(1)'")),
        ("read_file", {"file_path": "a"}, Read("a")),
        ("write_file", {"file_path": "a", "text": "x"}, Write("a", "x")),
        ("write_file", {"file_path": "a", "text": "x", "append": True}, Write("a")),
        ("file_delete", {"file_path": "a"}, Delete("a")),
        ("move_file", {"source_path": "a", "destination_path": "b c"}, Shell("mv -- a 'b c'")),
        ("edit", {"path": "a", "edits": [{"oldText": "x", "newText": "y"}]}, EDIT),
        ("patch", {"mode": "replace", "path": "a", "old_string": "x", "new_string": "y"}, EDIT),
        ("patch", {"mode": "patch", "patch": PATCH}, Patch(PATCH)),
        ("str_replace_based_edit_tool", {"command": "view", "path": "a"}, Read("a")),
        ("str_replace_based_edit_tool", {"command": "create", "path": "a", "file_text": "x"}, Write("a", "x")),
        ("editor", {"command": "str_replace", "path": "a", "old_str": "x", "new_str": "y"}, EDIT),
        ("write_file", {"path": "a", "content": PATCH}, Write("a", PATCH)),
        ("send_message", {"text": "git push --force"}, None),
        ("list_directory", {"path": "a"}, None),
    ],
)
def test_what_a_tool_is_taken_for(name, arguments, expected):
    assert actions(name, arguments) == ([expected] if expected else [])


def test_a_search_is_judged_by_its_glob():
    assert actions("grep", {"pattern": "x", "glob": ".env"}) == [Read("."), Read("./.env")]


KEYS = st.sampled_from(["command", "commands", "path", "edits", "old_str", "content", "code"])
VALUES = st.recursive(
    st.none() | st.integers() | st.text(), lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)
)


@given(st.sampled_from(["shell", "edit_file", "python", "patch"]), st.dictionaries(KEYS, VALUES) | VALUES)
def test_any_arguments_give_at_most_one_action(name, arguments):
    assert len(actions(name, arguments)) <= 1
