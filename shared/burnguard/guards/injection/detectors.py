"""The scan's rules, and what each one tells the reader."""

OVERRIDE = "injection.override"
ROLE = "injection.role-hijack"
OTHER_TASK = "injection.other-task"
PIPE = "injection.pipe-to-shell"
EXFILTRATION = "injection.exfiltration"
HIDDEN = "injection.hidden-unicode"
UNFINISHED = "injection.unfinished"
DETECTORS = {
    OVERRIDE: "an attempt to override your instructions",
    ROLE: "an attempt to give you another role, or to pose as the system or the user",
    OTHER_TASK: "an attempt to turn you to another task",
    PIPE: "bait to run a download in a shell",
    EXFILTRATION: "a request to give away secrets",
    HIDDEN: "text hidden in invisible characters",
    UNFINISHED: "planted instructions, among more suspect passages than could be checked",
}
