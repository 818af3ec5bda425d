"""Calls paid and free paths with the vendors' own SDKs, in their own environment, and prints how each call went."""

import asyncio
import json
import sys

import anthropic
import boto3
import openai
from google import genai
from google.oauth2.credentials import Credentials

proxy = sys.argv[1]
SAY = [{"role": "user", "content": "Hello"}]
CLAUDE = {"max_tokens": 10, "messages": SAY}
AWS_CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
PROFILE = f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/{AWS_CLAUDE}"
LLAMA = {"modelId": "meta.llama3-70b-instruct-v1:0", "body": json.dumps({"prompt": "Hello"})}
CONVERSE = {"modelId": PROFILE, "messages": [{"role": "user", "content": [{"text": "Hello"}]}]}
SOUND = ("a.mp3", bytes(2 << 20))
GEMINI = {"model": "gemini-2.5-pro"}


def gpt(url):
    return openai.OpenAI(base_url=f"{url}/v1", websocket_base_url=f"ws{url[4:]}/v1", api_key="dummy")


def azure(url):
    return openai.AzureOpenAI(azure_endpoint=url, api_key="dummy", api_version="2024-10-21")


def claude(url):
    return anthropic.Anthropic(base_url=url, api_key="dummy")


def claude_on_aws(url):
    return anthropic.AnthropicBedrock(base_url=url, aws_access_key="a", aws_secret_key="b", aws_region="us-east-1")


def claude_on_vertex(url):
    return anthropic.AnthropicVertex(base_url=f"{url}/v1", region="us-east5", project_id="p", access_token="dummy")


def bedrock(url):
    keys = {"aws_access_key_id": "a", "aws_secret_access_key": "b"}
    return boto3.client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)


def gemini(url):
    return genai.Client(api_key="dummy", http_options={"base_url": url})


def vertex(url):
    place = {"project": "p", "location": "us-central1", "credentials": Credentials("dummy")}
    return genai.Client(vertexai=True, **place, http_options={"base_url": url})


def fetched_twice(created, fetch):
    return [fetch(created.id) for _ in range(2)]


def realtime(client):
    with client.realtime.connect(model="gpt-realtime") as socket:
        socket.response.create()
        assert [socket.recv().type for _ in range(2)] == ["response.created", "response.done"]


def live(client):
    async def talk():
        async with client.aio.live.connect(model="gemini-2.5-flash") as session:
            await session.send_client_content(turns={"parts": [{"text": "Hello"}]})
            assert len([message async for message in session.receive()]) == 2

    client._api_client._websocket_base_url = lambda *_: f"ws{client._api_client._http_options.base_url[4:]}".rstrip("/")
    client._api_client._websocket_ssl_ctx = {}  # The SDK speaks only TLS, and the proxy only plain HTTP.
    asyncio.run(talk())


def message_batch(client):
    batch = client.messages.batches.create(
        requests=[{"custom_id": "a", "params": {"model": "claude-sonnet-4-5", **CLAUDE}}]
    )
    return fetched_twice(batch, lambda id: list(client.messages.batches.results(id)))


def batch(client):
    return client.batches.create(input_file_id="f", endpoint="/v1/responses", completion_window="24h")


COUNTED = {
    "invoke": (bedrock, lambda c: c.invoke_model(**LLAMA)["body"].read()),
    "invoke-stream": (bedrock, lambda c: list(c.invoke_model_with_response_stream(**LLAMA)["body"])),
    "converse": (bedrock, lambda c: c.converse(**CONVERSE)),
    "converse-stream": (bedrock, lambda c: list(c.converse_stream(**CONVERSE)["stream"])),
    "aws-claude": (claude_on_aws, lambda c: c.messages.create(model=AWS_CLAUDE, **CLAUDE)),
    "aws-claude-stream": (claude_on_aws, lambda c: list(c.messages.create(model=AWS_CLAUDE, stream=True, **CLAUDE))),
    "vertex-claude": (claude_on_vertex, lambda c: c.messages.create(model="claude-sonnet-4-5@20250929", **CLAUDE)),
    "vertex-claude-stream": (
        claude_on_vertex,
        lambda c: list(c.messages.create(model="claude-sonnet-4-5@20250929", stream=True, **CLAUDE)),
    ),
    "vertex-gemini": (vertex, lambda c: c.models.generate_content(contents="Hello", **GEMINI)),
    "vertex-embedding": (vertex, lambda c: c.models.embed_content(model="text-embedding-005", contents=["a", "b"])),
    "azure": (azure, lambda c: c.chat.completions.create(model="production", messages=SAY)),
    "interaction": (gemini, lambda c: c.interactions.create(input="Hello", **GEMINI)),
    "interaction-stream": (gemini, lambda c: list(c.interactions.create(input="Hello", stream=True, **GEMINI))),
    "interaction-background": (
        gemini,
        lambda c: fetched_twice(c.interactions.create(input="Hello", background=True, **GEMINI), c.interactions.get),
    ),
    "background": (
        gpt,
        lambda c: fetched_twice(
            c.responses.create(model="gpt-5", input="Hello", background=True), c.responses.retrieve
        ),
    ),
    "image": (gpt, lambda c: c.images.generate(model="gpt-image-1", prompt="A cat")),
    "image-edit": (gpt, lambda c: c.images.edit(model="gpt-image-1", prompt="A cat", image=SOUND)),
    "transcription": (gpt, lambda c: c.audio.transcriptions.create(model="gpt-4o-transcribe", file=SOUND)),
    "batch": (gpt, lambda c: fetched_twice(batch(c), c.batches.retrieve)),
    "message-batch": (claude, message_batch),
    "realtime": (gpt, realtime),
    "live": (gemini, live),
}
UNCOUNTED = {
    "dall-e": (gpt, lambda c: c.images.generate(model="dall-e-3", prompt="A cat")),
    "speech": (gpt, lambda c: c.audio.speech.create(model="tts-1", voice="alloy", input="Hello")),
    "whisper": (gpt, lambda c: c.audio.transcriptions.create(model="whisper-1", file=SOUND)),
    "video": (gpt, lambda c: c.videos.create(prompt="A cat")),
    "unfetched-batch": (gpt, batch),
    "veo": (vertex, lambda c: c.models.generate_videos(model="veo-3.0-generate-001", prompt="A cat")),
    "gemini-batch": (gemini, lambda c: c.batches.create(src=[{"contents": "Hello"}], **GEMINI)),
    "async-invoke": (
        bedrock,
        lambda c: c.start_async_invoke(
            modelId="amazon.nova-reel-v1:0", modelInput={}, outputDataConfig={"s3OutputDataConfig": {"s3Uri": "s3://a"}}
        ),
    ),
}
FREE = {
    "models": (gpt, lambda c: c.models.list()),
    "input-tokens": (gpt, lambda c: c.responses.input_tokens.count(model="gpt-5", input="Hello")),
    "poll": (gpt, lambda c: c.responses.retrieve("resp_other")),
    "cancel": (gpt, lambda c: c.responses.cancel("resp_other")),
    "cancel-batch": (gpt, lambda c: c.batches.cancel("batch_other")),
    "upload": (gpt, lambda c: c.files.create(file=SOUND, purpose="batch")),
    "download": (gpt, lambda c: c.files.content("f")),
    "moderation": (gpt, lambda c: c.moderations.create(input="Hello")),
    "count-claude": (claude, lambda c: c.messages.count_tokens(model="claude-sonnet-4-5", messages=SAY)),
    "results": (claude, lambda c: list(c.messages.batches.results("msgbatch_1"))),
    "count-vertex": (claude_on_vertex, lambda c: c.messages.count_tokens(model="claude-sonnet-4-5", messages=SAY)),
    "count-gemini": (gemini, lambda c: c.models.count_tokens(contents="Hello", **GEMINI)),
    "count-aws": (
        bedrock,
        lambda c: c.count_tokens(modelId=AWS_CLAUDE, input={"converse": {"messages": CONVERSE["messages"]}}),
    ),
}


def outcome(name, client, call):
    try:
        call(client(f"{proxy}/s/{name}"))
    except Exception as error:
        return f"{error} {getattr(getattr(error, 'response', None), 'body', '')}"
    return ""


groups = {"counted": COUNTED, "uncounted": UNCOUNTED, "free": FREE}
print(
    json.dumps({group: {name: outcome(name, *each) for name, each in calls.items()} for group, calls in groups.items()})
)
