import os
import shutil
import subprocess

import pytest

from burnguard.team import projects


@pytest.mark.parametrize(
    ("remote", "name"),
    [
        ("https://github.com/acme/shop.git", "github.com/acme/shop"),
        ("git@GitHub.com:acme/shop.git", "github.com/acme/shop"),
        ("ssh://git@github.com:2222/acme/shop/", "github.com/acme/shop"),
        ("https://bot:secret@github.com/acme/shop", "github.com/acme/shop"),
        ("https://bot:se@c/ret@github.com/acme/shop?token=secret#x", "github.com/acme/shop"),
        ("/srv/git/shop.git", ""),
        ("file:///srv/git/shop.git", ""),
        ("C:\\git\\shop", ""),
        ("ext::ssh -i secret host %S shop", ""),
    ],
)
def test_a_remote_has_one_name_with_no_credentials(remote, name):
    assert projects.name_of_remote(remote) == name


def test_a_checkout_keeps_its_name_once_it_is_deleted(home):
    shop, notes = home.parent / "work", home.parent / "notes"
    notes.mkdir()
    subprocess.run(["git", "init", "-q", shop], check=True)
    subprocess.run(["git", "-C", shop, "remote", "add", "upstream", "git@example.com:acme/shop.git"], check=True)
    expected = {str(shop): "example.com/acme/shop", str(notes): "notes", "": ""}
    assert projects.names(home, set(expected)) == expected
    shutil.rmtree(shop)
    assert projects.names(home, set(expected)) == expected


def test_a_git_that_lies_in_the_working_directory_is_not_run(home, monkeypatch):
    shop = home.parent / "work"
    subprocess.run(["git", "init", "-q", shop], check=True)
    subprocess.run(["git", "-C", shop, "remote", "add", "origin", "git@example.com:acme/shop.git"], check=True)
    (shop / "git").write_text("#!/bin/sh\necho remote.origin.url git@example.com:not/this\n")
    (shop / "git").chmod(0o755)
    monkeypatch.chdir(shop)
    monkeypatch.setenv("PATH", f".{os.pathsep}{os.environ['PATH']}")
    assert projects.name_of(str(shop)) == "example.com/acme/shop"


def test_a_bare_repository_is_named_by_its_remote(home):
    bare = home.parent / "store.git"
    subprocess.run(["git", "init", "-q", "--bare", bare], check=True)
    subprocess.run(["git", "-C", bare, "remote", "add", "origin", "git@example.com:acme/shop.git"], check=True)
    assert projects.name_of(str(bare)) == "example.com/acme/shop"
