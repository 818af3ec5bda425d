from burnguard.hosts import HOSTS
from tests.helpers import ROOT, burn, burn_json


def test_the_page_is_not_stale():
    page = (ROOT / "docs/hosts.md").read_text()
    assert page == burn("hosts", "--markdown").stdout, "run: burn hosts --markdown > docs/hosts.md"


def test_every_door_has_a_row_that_fits():
    rows = {row["name"]: row for row in burn_json("hosts")["hosts"]}
    assert {*HOSTS, "proxy", "api"} <= set(rows)
    assert rows["cursor"]["verified"] == "unverified"
    assert max(map(len, burn("hosts").stdout.splitlines())) <= 80
