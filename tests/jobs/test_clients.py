from pathlib import Path

import pytest

from burnguard.errors import BurnError
from burnguard.jobs import clients


def upstreams(upstream="", **env):
    return {
        name: url.geturl() for name, url in clients.find(["program"], {"PATH": "", **env}, upstream).variables.items()
    }


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, {"OPENAI_API_BASE": "https://api.openai.com/v1", "ANTHROPIC_BASE_URL": "https://api.anthropic.com"}),
        ({"OPENAI_API_BASE": "https://gateway.test/a/v1/"}, {"OPENAI_BASE_URL": "https://gateway.test/a/v1"}),
        ({"OPENAI_BASE_URL": "http://a/v1", "OPENAI_API_BASE": "http://b/v1"}, {"OPENAI_API_BASE": "http://b/v1"}),
        ({"OLLAMA_HOST": "0.0.0.0"}, {"OLLAMA_API_BASE": "http://0.0.0.0:11434"}),
        ({"OLLAMA_HOST": ":8000"}, {"OLLAMA_HOST": "http://127.0.0.1:8000"}),
        ({"OLLAMA_HOST": "https://box"}, {"OLLAMA_HOST": "https://box"}),
        ({"GOOGLE_GEMINI_BASE_URL": "http://g"}, {"GOOGLE_GEMINI_BASE_URL": "http://g", "AZURE_API_BASE": None}),
        ({"upstream": "box:8080"}, {"OPENAI_BASE_URL": "http://box:8080/v1", "OLLAMA_HOST": "http://box:8080"}),
        ({"upstream": "http://u/api/v1"}, {"OPENAI_BASE_URL": "http://u/api/v1", "ANTHROPIC_BASE_URL": "http://u/api"}),
        ({"upstream": "http://u", "OPENAI_BASE_URL": "http://other/v1"}, {"OPENAI_BASE_URL": "http://u/v1"}),
    ],
)
def test_each_client_keeps_the_server_that_it_had_unless_one_is_named(env, expected):
    found = upstreams(**env)
    assert {name: found.get(name) for name in expected} == expected


@pytest.mark.parametrize("url", ["ftp://a", "http://", "http://me:secret@a:port", "http://[::"])
def test_a_bad_address_is_refused_by_its_name_and_not_shown(url):
    with pytest.raises(BurnError, match=r"^OPENAI_BASE_URL is not a server's address, such as \S+$"):
        upstreams(OPENAI_BASE_URL=url)


def test_a_base_url_in_an_env_file_is_not_hidden():
    Path(".env").write_text(
        "\ufeffexport OPENAI_API_BASE='http://mine/v1'\r\n# OLLAMA_HOST=x\r\nANTHROPIC_BASE_URL=\r\n"
    )
    found = clients.find(["program"], {"PATH": ""})
    assert [name for name in found.variables if name.endswith(("URL", "HOST"))] == ["ANTHROPIC_BASE_URL", "OLLAMA_HOST"]
    assert ".env sets OPENAI_API_BASE" in found.notes[0]


LOCAL = 'model_provider = "local"\n[model_providers.local]\nbase_url = "http://local/v1"'


@pytest.mark.parametrize(
    ("config", "arguments", "env", "url", "key"),
    [
        (LOCAL, [], {}, "http://local/v1", "model_providers.local.base_url"),
        (
            LOCAL,
            ["-c", "model_providers.local.base_url=http://b/v1"],
            {},
            "http://b/v1",
            "model_providers.local.base_url",
        ),
        (LOCAL, ["-p", "cloud"], {"CODEX_API_KEY": "k"}, "https://api.openai.com/v1", "openai_base_url"),
        ('openai_base_url = "http://c/v1"', [], {}, "http://c/v1", "openai_base_url"),
    ],
)
def test_codex_is_told_on_its_command_line(config, arguments, env, url, key):
    Path(".codex").mkdir()
    Path(".codex/config.toml").write_text(config)
    Path(".codex/cloud.config.toml").write_text('model_provider = "openai"')
    ((found, redirect),) = clients.find(["codex", *arguments], {"PATH": "", **env}).programs.values()
    assert found.geturl() == url
    assert redirect.with_url(["exec", "--", "-c"], "U") == ["exec", "-c", f'{key}="U"', "--", "-c"]


def test_codex_with_a_login_is_left_alone_and_that_is_said():
    found = clients.find(["codex", "exec"], {"PATH": ""})
    assert found.programs == {} and "will not use the proxy" in found.notes[0]
