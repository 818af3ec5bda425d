"""The one path of a tool call, through whichever door it comes.

1. The door reads the call into a `ToolUse` (`call`). `actions` reads the tools whose arguments burn knows, `shapes`
   reads any other by the names of its arguments, and `intents` gives the same call in the words of `guards.actions`.
2. `pipeline.judge` asks the guards and the rules, and asks git what the call would destroy. It changes nothing.
3. `pipeline.submit` saves that (`saving`), has the gateway decide and record, and applies the rule on faults.
"""
