"""A program that uses the Python API."""

import logging

from burnguard.sdk import BurnStop, Guard, SpawnLease
from burnguard.setup.conformance.stage import MODEL, DoorAnswer, DoorClient, Stage


class Client(DoorClient):
    SEES = ("spawns", "depth", "usage")
    ONLY_WARNS = ("dollars",)

    def __init__(self, stage: Stage, session: str = "") -> None:
        super().__init__(stage, session)
        self._guard = Guard(self.session, gateway=stage.gateway)
        self._guard.root = str(stage.folder)
        self._children: dict[str, SpawnLease] = {}
        log = logging.getLogger("burnguard")
        log.addFilter(self._collect_log)
        stage.closing.callback(log.removeFilter, self._collect_log)

    def work(self, command: str = "") -> DoorAnswer:
        return self.call(1000)

    def spawn(self, parent: str = "") -> DoorAnswer:
        lease = self._guard.before_spawn(self._children[parent].depth if parent else 0)
        if lease.blocked:
            self.show(str(BurnStop(lease.decision)))
        else:
            lease.started()
            self._children[lease.id] = lease
        return self.answer(lease.blocked, lease.id)

    def finish(self, child: str) -> None:
        self._children.pop(child).finished()

    def call(self, tokens: int) -> DoorAnswer:
        try:
            with self._guard.before_call(1000, model=MODEL) as lease:
                answer = self.answer(False)
                lease.complete(tokens)
        except BurnStop as stop:
            self.show(str(stop))
            return self.answer(True)
        return answer

    def _collect_log(self, record: logging.LogRecord) -> bool:
        self.show(record.getMessage())
        return False
