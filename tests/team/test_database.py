import subprocess

import pytest

from burnguard.team import database
from tests.helpers import burn, write_policy


@pytest.mark.parametrize("address", ["postgresql://me:hunter2@a..b/burn", f"host={'a' * 64}", "hunter2"])
def test_a_malformed_address_is_an_outage_with_that_reason(address):
    with pytest.raises(database.TeamError, match="must be named like") as failure, database.connect(address):
        pass
    assert failure.value.reason == "address"


@pytest.mark.parametrize("address", ["postgresql://me:hunter2@db/burn", "me:hunter2@db", "oauth_client_secret=hunter2"])
def test_burn_policy_shows_no_password_from_the_users_file_or_a_repositorys(home, tmp_path, address):
    write_policy(home, team={"database": address})
    write_policy(project := tmp_path / "shop", team={"database": f"{address}/other"})
    subprocess.run(["git", "init", "-q"], cwd=project, check=True, timeout=30)
    shown = burn("policy", "--json", cwd=project).stdout
    assert ("a repository has no say" in shown, "hunter2" in shown) == (True, False)
