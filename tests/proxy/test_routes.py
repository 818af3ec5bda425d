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


WORK = {
    "model": """/model/arn%3Aaws%3Abedrock%2Fus.anthropic.claude/converse-stream /model/meta.llama3/invoke
        /v1beta/interactions /v1/projects/p/locations/l/endpoints/openapi/chat/completions /v2/chat /v1/complete""",
    "embedding": "/model/amazon.titan-embed-text-v2:0/invoke /v1/models/text-embedding-005:predict /v1/rerank",
    "image": """/v1/images/edits /openai/deployments/d/images/generations /v1/models/imagen-4.0-generate-001:predict
        /model/amazon.nova-canvas-v1:0/invoke""",
    "audio": "/v1/audio/speech /v1/audio/translations",
    "video": "/v1/videos /v1/videos/v/remix /v1beta/models/veo-3:predictLongRunning /async-invoke",
    "batch": "/v1/batches /v1/messages/batches /v1beta/models/g:batchGenerateContent /v1/batchPredictionJobs",
    "hosted agent": "/v1/threads/runs /v1/threads/t/runs/r/submit_tool_outputs /v1/sessions/s/events /v1/evals/e/runs",
    "training": "/v1/fine_tuning/jobs /v1/fine_tuning/jobs/j/resume",
    "realtime": "/v1/realtime?model=m /ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent",
    "live session": "/v1/realtime/calls /v1/realtime/client_secrets /v1/live/sessions",
    "unknown path": "/ /v1/ocr /v1/decisions /v9/anything",
    None: """/health /v1/models /api/show /api/pull /api/blobs/sha256:0 /tokenize /v1/messages/count_tokens
        /model/m/count-tokens /v1/models/g:computeTokens /v1/batches/b/cancel /v1beta/batches/b:cancel /v1/files
        /v1/uploads/u/parts /upload/v1beta/files /v1/models/veo:fetchPredictOperation /v1/moderations /v1/threads
        /v1/fine_tuning/jobs/j/pause /v1/organization/spend_limit /v1internal:loadCodeAssist /api/event_logging/batch
        /v1/conversations /v1/realtime/calls/c/hangup""",
}


@pytest.mark.parametrize(("name", "path"), [(name, path) for name in WORK for path in WORK[name].split()])
def test_work(name, path):
    work = route(path).work
    assert (work and work.name) == name


def test_mistral_charges_for_a_conversation():
    assert route("/v1/conversations", "api.mistral.ai").work


@pytest.mark.parametrize(
    ("path", "model", "provider"),
    [
        ("/v1beta/models/gemini-2.5-pro:generateContent?key=k", "gemini-2.5-pro", ""),
        ("/v1/projects/p/locations/l/publishers/anthropic/models/claude@1:rawPredict", "claude@1", "google"),
        ("/model/arn%3Aaws%2Fus.meta.llama-v1%3A0/invoke-with-response-stream", "arn:aws/us.meta.llama-v1:0", "aws"),
        ("/openai/deployments/production/chat/completions", "production", "azure"),
    ],
)
def test_some_paths_name_the_model_and_the_provider(path, model, provider):
    assert (route(path).model, route(path).provider) == (model, provider)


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
