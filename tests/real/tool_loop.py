"""Plain programs on the OpenAI client, in its own environment. Each prints how many of its requests were answered."""

import json
import subprocess
import sys

import openai

task, base, model, times = sys.argv[1:]
client = openai.OpenAI(base_url=f"{base}/v1", api_key="dummy")
PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}, "description": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": PARAMETERS}}]
messages = [{"role": "user", "content": "Fix the build."}]


def loop(number):
    """The model's own calls, each answered with the output of one harmless command."""
    reply = client.chat.completions.create(model=model, messages=messages, tools=TOOLS).choices[0].message
    output = subprocess.run(["ls", "build"], capture_output=True, text=True).stderr
    messages.append(reply.model_dump(exclude_none=True))
    messages.extend({"role": "tool", "tool_call_id": call.id, "content": output} for call in reply.tool_calls)


def work(number):
    """Edits and failing tests in turn. The model is asked each time, but it could not write these calls."""
    client.chat.completions.create(model=model, messages=[messages[0], *messages[1:][-6:]], tools=TOOLS, max_tokens=1)
    command, output = ("pytest", "1 failed") if number % 2 else (f"sed -i s/a/{number}/ app.py", "done")
    function = {"name": "bash", "arguments": json.dumps({"command": command})}
    messages.append(
        {"role": "assistant", "tool_calls": [{"id": f"c{number}", "type": "function", "function": function}]}
    )
    messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": output})


def sample(number):
    client.chat.completions.create(model=model, messages=messages, max_tokens=1, temperature=0)


def embed(number):
    client.embeddings.create(model=model, input=["one", "two"])


answered, refusal = 0, ""
try:
    while answered < int(times):
        {"loop": loop, "work": work, "sample": sample, "embed": embed}[task](answered)
        answered += 1
except openai.APIStatusError as error:
    refusal = error.message
print(json.dumps([answered, refusal]))
