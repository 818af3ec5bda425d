from burnguard import events as e
from tests.driver import USD, firsts, spend


def test_unattended_dollars_stop_until_a_person_types(run):
    assert firsts(list(spend(run, 10))) == (5, 10)
    assert run.send(e.Prompt, person=False).blocked
    assert run.send(e.Prompt).verdict == "OK"
    assert firsts(list(spend(run, 10))) == (5, 10)


def test_unattended_only_warns_where_prompts_are_unseen(run):
    assert firsts(list(spend(run, 20, coverage=e.Coverage(usage="authoritative")))) == (5, None)


def test_backlog_is_never_unattended(run):
    run.tool()
    run.wait(86400)
    run.send(e.SessionStart, fresh=False)
    run.use(1, "old", source="transcript", nanos=900 * USD, at=run.clock() - 1000)
    assert (run.tool().verdict, run.status().usd) == ("OK", 900)


def test_a_stop_that_returns_after_an_override_is_news(run):
    run.use(1, nanos=60 * USD)
    assert [run.tool().news for _ in range(2)] == [True, False]
    run.lift("for", "unattended", seconds=60)
    assert not run.tool().speak
    run.wait(60)
    assert [run.tool().news for _ in range(2)] == [True, False]


def test_a_warning_at_the_proxy_still_reaches_the_agent(run):
    assert run.send(e.Call, source="proxy", id="c", nanos=30 * USD).verdict == "WARN"
    assert [run.tool().news for _ in range(2)] == [True, False]
