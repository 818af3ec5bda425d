from burnguard.guards.reminder import reminder
from burnguard.guards.settings import settings_for
from burnguard.policy import Policy
from burnguard.policy.guards import Guards


def test_names_the_rules_that_are_on_and_the_count():
    guards = Guards(disabled_rules=("disk.wipe",), rulebooks=("k8s",), protected_files=("a\nb",))
    text = reminder(Policy(guards=guards), 3)
    assert len(text.splitlines()) == 6
    assert all(part in text for part in ("force pushes", "k8s", "noDirectEval", "a\\nb", "blocked 3 times"))
    assert "disk wipes" not in text
    assert "been blocked" not in reminder(Policy())


def test_no_built_in_rule_is_cut_short():
    text = reminder(Policy())
    active = settings_for(Guards()).active
    assert [name for name, rule in active.items() if not name.startswith("self.") and rule.stops not in text] == []


def test_says_only_what_is_enforced():
    assert reminder(Policy(guards=Guards(mode="shadow"))) == ""
    text = reminder(Policy(mode="enforce", guards=Guards(mode="off")))
    assert "loosen burn" in text
    assert "force pushes" not in text
