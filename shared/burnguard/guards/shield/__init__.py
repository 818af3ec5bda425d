"""The config shield: which changes to lint, type and test settings pass. Its parts load only for such a file.

`documents` reads settings as plain values, and `comparison` tells whether a change to those loosens a check. `scripts`
does the same for settings that are programs. `host_settings` is the like for the files that wire burn into a host.
"""
