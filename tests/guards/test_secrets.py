"""Reads of secret files that show no secret."""

import pytest

from burnguard.guards.action import Read
from tests.person import Work

CERTIFICATE = "-----BEGIN CERTIFICATE-----\nTUlJ\n-----END CERTIFICATE-----\n"


@pytest.mark.parametrize(
    ("name", "harmless", "secret"),
    [
        ("server.pem", CERTIFICATE, CERTIFICATE.replace("CERTIFICATE", "PRIVATE KEY")),
        (".envrc", "# direnv\nuse flake\ndotenv_if_exists\n", "export TOKEN=abc\n"),
        (".env.development", "VITE_API_URL=/api\nPORT=3000\n", "# STRIPE_KEY=abc\n"),
        ("../.npmrc", "save-exact=true\n", "//example.com/:_authToken=abc\n"),
        (".env", "API_KEY=\n", "OTHER_KEY=abc\n"),
    ],
)
def test_a_file_that_is_seen_to_hold_no_secret_may_be_read(world, name, harmless, secret):
    world.put(".env.example", "API_KEY=\n")
    world.put(name, harmless)
    assert world.rules(Read(name)) == world.rules(f"cat {name}") == []
    world.put(name, harmless + secret)
    assert world.rules(Read(name)) == ["secrets.read"]


def test_git_shows_nothing_of_a_secret_that_it_does_not_track(home):
    work = Work(home, {".gitignore": ".env\n", ".env": "API_KEY=abc\n", ".env.example": "API_KEY=\n"})
    assert work.ask("git diff main...HEAD -- .env.example .env").verdict == "allow"
    assert {work.ask(f"git diff {how} -- /dev/null .env").verdict for how in ("", "--no-index")} == {"ask"}
    work.sh("git add -f .env")
    assert work.ask("git diff --cached -- .env").verdict == "ask"
