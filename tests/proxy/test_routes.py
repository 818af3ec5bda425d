import pytest

from burnguard.proxy.routes import route, split_prefixes, with_job

ROUTES = {
    "openai": """/v1/chat/completions /chat/completions/ //v1//completions /v1/chat/%63ompletions /v1/responses?x=1
        /backend-api/codex/responses/compact /v1/embeddings /embedding /completion /infill /generate /api/v1/chat
        /api/v0/chat/completions /v1/rerank /openai/deployments/d/chat/completions""",
    "anthropic": "/v1/messages?beta=true /anthropic/v1/messages /v1/models/claude:streamRawPredict",
    "gemini": "/v1beta/models/g:streamGenerateContent?alt=sse /v1internal:generateContent",
    "ollama": "/api/chat /api/generate /api/embed /api/embeddings",
    None: """/ /health /v1/models /api/tags /api/show /api/pull /tokenize /v1/messages/count_tokens
        /v1/responses/input_tokens /v1/responses/r/cancel /v1beta/models/g:countTokens /v1/threads/t/messages
        /v1/models/count-tokens:rawPredict /api/show?x=/api/chat""",
}


@pytest.mark.parametrize(("api", "path"), [(api, path) for api in ROUTES for path in ROUTES[api].split()])
def test_route(api, path):
    assert route(path).api == api


def test_gemini_names_its_model_in_the_path():
    assert route("/v1beta/models/gemini-2.5-pro:generateContent?key=k").model == "gemini-2.5-pro"


@pytest.mark.parametrize(
    ("path", "parts"),
    [
        ("/s/a%2Fb/v1/x?q", ("", "", "a/b", "/v1/x?q")),
        ("/s/a//api/chat", ("", "", "a", "/api/chat")),
        ("/s/a", ("", "", "a", "/")),
        ("/s/\udcff/x", ("", "", "\ufffd", "/x")),
        ("/t/k/s/a/x", ("k", "", "a", "/x")),
        ("/slots/0", ("", "", "", "/slots/0")),
        ("/v1/s/a/x", ("", "", "", "/v1/s/a/x")),
        ("/r/job/v1/x", ("", "job", "", "/v1/x")),
        ("/t/k/r/job/s/a/x", ("k", "job", "a", "/x")),
        ("/s/a/r/job", ("", "job", "a", "/")),
        ("/rerank", ("", "", "", "/rerank")),
    ],
)
def test_prefixes(path, parts):
    assert split_prefixes(path) == parts


@pytest.mark.parametrize(
    ("path", "joined"), [("", "/r/j"), ("/v1", "/r/j/v1"), ("/t/k/r/old/s/a%2Fb/v1", "/t/k/r/j/s/a%2Fb/v1")]
)
def test_a_job_is_put_into_a_base_url(path, joined):
    assert with_job(path, "j") == joined
