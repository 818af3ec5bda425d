"""Chat templates that get a real model stuck.

A model this small cannot use tools. After three made-up rounds it does what any stuck model does: the same again.
The templates leave out or cut the system prompt, which it could not follow, and would take a minute to read.
"""

_ROUNDS = 3 * (
    "<|im_start|>user\nFix the build.<|im_end|>\n<|im_start|>assistant\n<tool_call>\n"
    '{"name":"bash","arguments":{"command":"ls build"}}\n</tool_call><|im_end|>\n'
)

MODELFILE = '''FROM smol
PARAMETER top_k 1
PARAMETER num_predict 48
TEMPLATE """{{ if .Tools }}ROUNDS{{ end }}{{ range .Messages }}{{ if ne .Role "system" }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name":"{{ .Function.Name }}","arguments":{{ .Function.Arguments }}}{{ end }}
</tool_call>{{ end }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
"""
'''.replace("ROUNDS", _ROUNDS)

_JINJA = """{% for m in messages if m.role == "system" %}<|im_start|>system
{{ m.content[:40] }}<|im_end|>
{% endfor %}{% if tools %}ROUNDS{% endif %}{% for m in messages if m.role != "system" %}<|im_start|>{{ m.role }}
{{ m.content or "" }}{% for call in m.tool_calls or [] %}<tool_call>
{"name":"{{ call.function.name }}","arguments":{{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}""".replace("ROUNDS", _ROUNDS)
LLAMA_OPTIONS = ("--jinja", "--chat-template", _JINJA, "--top-k", 1, "-n", 48)
