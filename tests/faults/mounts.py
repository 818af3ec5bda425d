"""Private mount namespaces, for tests that need a file system of their own."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT

OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]


def require_namespaces():
    if not shutil.which("unshare") or subprocess.run([*OWN_MOUNTS, "true"]).returncode:
        pytest.skip("no mount namespace can be made here")


def has_own_mounts(request):
    """False after running this test again in a mount namespace, where it is True."""
    if os.environ.get("OWN_MOUNTS"):
        return True
    require_namespaces()
    again = [*OWN_MOUNTS, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", request.node.nodeid]
    done = subprocess.run(again, env=os.environ | {"OWN_MOUNTS": "1"}, cwd=ROOT, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout
    return False
