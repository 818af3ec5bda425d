"""Work out what a shell command would do, without running any of it.

`command_line` is the entry point. `syntax` parses the text, `words` expands it, and `walker` goes through it in order.
Each program that it meets is looked up in the PROGRAMS tables of the other modules. A function in such a table flags
what the program does, and returns what the program would print.
"""
