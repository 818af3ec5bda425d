import pytest

from burnguard.tool_calls.payloads import call_key, result_key, texts


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ({"command": "ls", "description": "a"}, {"description": "b", "command": "ls"}, True),
        ({"command": "ls"}, {"command": "ls -l"}, False),
        ({"issue": 1, "description": "a"}, {"issue": 1, "description": "b"}, False),
    ],
)
def test_calls(one, other, same):
    assert (call_key("tool", one) == call_key("tool", other)) == same


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ({"files": [], "durationMs": 3}, {"files": [], "durationMs": 4}, True),
        ("Chunk ID: 1f\nWall time: 0.3 seconds", "Chunk ID: 2e\nWall time: 0.41 seconds", True),
        ("1 failed in 0.31s", "1 failed in 12.00s", True),
        ("ok\tpkg\t0.003s", "ok\tpkg\t0.004s", True),
        ("adds (3 ms)\nTime:   1.2 s", "adds (14 ms)\nTime:   0.9 s", True),
        ("1 failed in 0.31s", "2 failed in 0.31s", False),
        ("running, 12s", "running, 42s", False),
        ("found in 3 sources", "found in 4 sources", False),
    ],
)
def test_results(one, other, same):
    assert (result_key(one) == result_key(other)) == same


def test_texts_come_in_order_without_images():
    result = {"content": [{"text": "a"}, {"type": "image", "data": "AAAA"}, ["b", 1]], "file": {"base64": "AAAA"}}
    assert list(texts(result)) == ["a", "b"]
