"""Calls a server with the OpenAI and Ollama clients, in their own environment, and prints what they were told."""

import json
import sys

import ollama
import openai

task, base, server = sys.argv[1:]
PROMPT = "Count from one to ten in words."
MESSAGES = [{"role": "user", "content": PROMPT}]
SHORT = {"model": "smol", "max_tokens": 4, "temperature": 0}
COUNTED = {"stream": True, "stream_options": {"include_usage": True}}
NATIVE = {"model": "smol", "options": {"num_predict": 4, "temperature": 0}}


def last(events):
    return list(events)[-1]


def native(response):
    return response.prompt_eval_count + (response.eval_count or 0)


def choices(events):
    reports = [event.usage for event in events if event.usage]
    return reports[0].prompt_tokens + sum(report.completion_tokens for report in reports)


def respond(client, **more):
    return client.responses.create(model="smol", input=PROMPT, max_output_tokens=4, **more)


OPENAI = {
    "chat": lambda c: c.chat.completions.create(messages=MESSAGES, **SHORT),
    "chat-cached": lambda c: c.chat.completions.create(messages=MESSAGES, **SHORT),
    "chat-stream": lambda c: last(c.chat.completions.create(messages=MESSAGES, **SHORT, **COUNTED)),
    "completion": lambda c: c.completions.create(prompt=PROMPT, **SHORT),
    "completion-stream": lambda c: last(c.completions.create(prompt=PROMPT, **SHORT, **COUNTED)),
    "response": respond,
    "response-stream": lambda c: last(respond(c, stream=True)).response,
    "embedding": lambda c: c.embeddings.create(model="smol", input=[PROMPT, "two"]),
}
OLLAMA = {
    "native-chat": lambda c: c.chat(messages=MESSAGES, **NATIVE),
    "native-chat-stream": lambda c: last(c.chat(messages=MESSAGES, stream=True, **NATIVE)),
    "generate": lambda c: c.generate(prompt=PROMPT, **NATIVE),
    "generate-stream": lambda c: last(c.generate(prompt=PROMPT, stream=True, **NATIVE)),
    "embed": lambda c: c.embed(model="smol", input=PROMPT),
}


def client(url, **options):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", **options)


def unasked(url=base):
    return len(list(client(url).chat.completions.create(messages=MESSAGES, stream=True, **SHORT)))


def count():
    told = {name: call(client(f"{base}/s/{name}")).usage.total_tokens for name, call in OPENAI.items()}
    if server == "ollama":
        told |= {name: native(call(ollama.Client(f"{base}/s/{name}"))) for name, call in OLLAMA.items()}
    else:
        two = client(f"{base}/s/two-choices").chat.completions.create(messages=MESSAGES, n=2, **SHORT, **COUNTED)
        told["two-choices"] = choices(two)
    unasked(f"{base}/s/unasked")
    return told


def refused():
    sent, told = [], {}
    try:
        OPENAI["chat"](client(base, http_client=openai.DefaultHttpxClient(event_hooks={"request": [sent.append]})))
        told["openai"] = 200, ""
    except openai.RateLimitError as error:
        told["openai"] = error.status_code, error.body["message"]
    if server == "ollama":
        try:
            OLLAMA["native-chat-stream"](ollama.Client(base))
            told["ollama"] = 200, ""
        except ollama.ResponseError as error:
            told["ollama"] = error.status_code, error.error
    return told | {"attempts": len(sent), "models": len(client(base).models.list().data)}


print(json.dumps({"count": count, "unasked": unasked, "refused": refused}[task]()))
