"""Read PowerShell and `cmd` into the program calls and file effects that the other guards judge. No rule lives here.

`syntax` parses PowerShell into `nodes`, and `powershell` goes through them in order. `cmdlets`, `filters` and `members`
say what its commands and methods do. `cmd` reads the other shell, and `programs` has Windows' own programs, which any
shell can start. They share a `session.Session`. A Bash command that starts none of these imports nothing from here.
"""
