"""burn on Windows Python, under Wine."""

from importlib.metadata import version


def test_the_installed_command_runs_for_a_user_with_a_profile_of_their_own(windows):
    assert version("burnguard") in windows.burn("--version").stdout
    check = "import os, sys, tempfile; sys.exit(not tempfile.gettempdir().startswith(os.path.expanduser('~')))"
    windows.python(check)
