import pytest

from burnguard.jobs.own_server import with_own_server


@pytest.mark.parametrize(
    ("name", "version", "arguments", "added"),
    [
        ("opencode", "2.2.5", ("run", "hi"), ("--standalone",)),
        ("opencode", "1.19.5", ("run", "hi"), ()),
        ("opencode", "2.2.5", ("run", "--standalone", "hi"), ()),
        ("opencode", "2.2.5", ("run", "--server=http://127.0.0.1:1", "hi"), ()),
        ("script", "2.2.5", ("run", "hi"), ()),
    ],
)
def test_only_a_host_that_would_use_its_background_server_gets_the_option(tmp_path, name, version, arguments, added):
    (program := tmp_path / name).write_text(f"#!/bin/sh\necho {version}\n")
    program.chmod(0o755)
    assert with_own_server((str(program), *arguments)) == (str(program), *added, *arguments)
