"""Read a conversation from the requests that carry it, so that the proxy sees what a hook would see.

`messages` reads one message of any API, `flat_prompts` finds messages inside a single text, and `history` groups them
into rounds, newest first. `plain_text` reads agents that use no tool calls. `steps` turns a round into keyed hashes,
`answers` reads what the model said, and `threads` finds the earlier request that a new one continues. `turns` is the
entry point.
"""
