import json

import pytest

from tests.helpers import burn, burn_json

WRITTEN = """\
// My limits
{
  "Mode": "shadow", # for now
  /* Agreed with
     the team */
  budget: {
    "day_usd": 40, // a normal day
    'sessionUsd': 5, // é
  },
  "guards": {"rulebooks": [
    "aws", // at work
  ]},
}
"""


@pytest.mark.slow
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_commands_change_their_own_keys_and_nothing_else(home, encoding, newline):
    home.mkdir()
    (path := home / "burn-policy.json").write_text(WRITTEN, encoding, newline=newline)
    burn("budget", "--day", 20, "--session", "off", "--day-tokens", "1M")
    burn("enforce", "--yes")
    burn("policy", "rulebook", "add", "k8s")
    wanted = WRITTEN.replace("shadow", "enforce").replace("40", "20").replace("'sessionUsd': 5,", "")
    wanted = wanted.replace("// é", '// é\n    "dayTokens": 1000000,').replace("at work", 'at work\n    "k8s",')
    assert path.read_bytes() == wanted.replace("\n", newline).encode(encoding)


@pytest.mark.parametrize("budget", ['{"dayUsd": "five"}', "5"])
def test_a_command_can_correct_a_mistake_and_leaves_the_others(home, budget):
    home.mkdir()
    (home / "burn-policy.json").write_text(f'{{"budget": {budget}, "zzz": 1}}')
    assert "zzz: unknown key" in burn("budget", "--day", 5).stderr
    assert json.loads((home / "burn-policy.json").read_text()) == {"budget": {"dayUsd": 5}, "zzz": 1}
    assert burn_json("policy")["policy"]["budget"]["dayUsd"] == 5


@pytest.mark.parametrize("text", ['{"guards": ', '{"guards": {"rulebooks": ["mine", 5]}}'])
def test_what_cannot_be_read_is_never_overwritten(home, text):
    home.mkdir()
    (home / "burn-policy.json").write_text(text)
    assert "line 1" in burn("policy", "rulebook", "add", "aws", check=False).stderr
    assert (home / "burn-policy.json").read_text() == text
