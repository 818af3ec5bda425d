"""The guards: they judge one action of an agent before it happens, and run none of it.

`judge.judge` is the entry point, and `action` has its input and output. From there, `shell/` follows a command line,
`files` judges each file that is read, written or deleted, and `source/` judges the code that an edit adds. They all
report to one `review.Review`. `injection/` is separate: it scans text that the agent has read.
"""
