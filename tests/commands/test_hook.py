from tests.helpers import burn


def test_an_unknown_host_is_an_error_that_no_host_reads_as_a_denial():
    done = burn("hook", "clod", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "'clod' is not a host; the hosts are claude, codex, cursor" in done.stderr
