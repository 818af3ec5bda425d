import pytest
from msgspec.structs import replace

from burnguard.gateway import batch
from burnguard.reports.replay import replay
from tests.driver import Driver


@pytest.mark.parametrize(("change", "differences"), [(lambda found: found[::-1], 0), (lambda found: found[:1], 1)])
def test_replay_compares_the_findings_but_not_their_order(home, monkeypatch, change, differences):
    def as_another_release(*args, judge=batch.judge, **options):
        decision = judge(*args, **options)
        return decision and replace(decision, findings=change(decision.findings))

    monkeypatch.setattr(batch, "judge", as_another_release)
    run = Driver(home, thresholds={"spawnRate": {"stop": 1}, "fanout": {"stop": 1}})
    run.spawn()
    assert len(replay(run.gateway.journal).differences) == differences


def test_a_journal_that_is_too_long_for_memory_replays_alike_and_reports_progress(home, monkeypatch):
    run, told = Driver(home), []
    for _ in range(300):
        run.spawn()
    whole = replay(run.gateway.journal, lambda done, size: told.append(done / size))
    monkeypatch.setattr("burnguard.reports.replay._RECORDS_IN_MEMORY", 7)
    assert replay(run.gateway.journal) == whole and (whole.decisions, whole.differences) == (300, [])
    assert told and all(0 < share <= 1 for share in told)
