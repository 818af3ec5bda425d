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
