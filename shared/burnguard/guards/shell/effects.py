"""Note whether a program waits, polls or changes something. The loop detector treats repeats of each differently."""

import re

from burnguard.guards.shell.options import names
from burnguard.guards.shell.walker import ProgramCall

_SLEEPS = "sleep wait watch inotifywait wait-on wait-for-it"
# For each program, the arguments with which it polls something that changes by itself.
_POLLS = {
    "gh": r" (?:run (?:view|watch|list)|pr (?:checks|status|view)|workflow view) | api \S*(?:runs|check|status|jobs)",
    "glab": r" (?:ci|pipeline) (?:status|view|list|trace) ",
    **dict.fromkeys(("kubectl", "oc"), r" (?:get|wait|logs|describe|top|rollout status) "),
    **dict.fromkeys(
        ("docker", "podman", "docker-compose"), r"^(?! (?:run|exec|build) ).* (?:ps|logs|inspect|wait|stats) "
    ),
    **dict.fromkeys(("systemctl", "helm", "supervisorctl", "pm2", "fly", "flyctl"), r" (?:status|is-active|logs) "),
    **dict.fromkeys(("aws", "gcloud", "az"), r" (?:describe\S*|wait|tail|get-\S*status) "),
    **dict.fromkeys(("cat", "grep", "wc", "ls"), r"\.(?:log|out|output|pid) "),
    **dict.fromkeys(
        ("curl", "wget", "http"),
        r"^(?!.* (?:-d|-F|-T|--data\S*|--json|-X ?P\w+|-X ?DELETE|P(?:OST|UT)) ).*"
        r"(?:health|ready|live[zn]|status|ping|(?:localhost|127\.0\.0\.1)(?::\d+)?/? )",
    ),
    "tail": r" -[fF] |\.(?:log|out|output|txt) |logs?/",
    "nc": r" -\w*z",
    "tmux": r" capture-pane ",
    **dict.fromkeys(
        names("ps pgrep jobs lsof ss netstat journalctl pg_isready ping squeue sacct qstat nvidia-smi"), ""
    ),
}
# Programs, and subcommands of any program, whose changes burn cannot see: in a database or on a screen, for example.
_ACTS = (
    "python python3 node bun deno tsx ruby perl php psql mysql sqlite3 mongosh redis-cli agent-browser playwright-cli "
    "xdotool osascript adb chmod mkdir kill pkill black isort gofmt goimports rustfmt clang-format"
)
_ACT_VERBS = frozenset("install uninstall fmt format generate migrate apply deploy restart up stash bisect".split())
# Words and packages with which a program makes settings for a project.
_GENERATES = frozenset(("init", "--init", "new", "create"))
_GENERATORS = ("create-", "migrate-config", "husky-init")
# Programs that count neither as work nor as polling, such as `jq` in `gh run view | jq .status`.
_NEUTRAL = (
    "cd echo printf date true false : [ test seq cat head tail grep rg jq awk sed cut sort uniq wc tr column "
    "break exit continue export set sh bash zsh timeout env sudo time"
)


def note(call: ProgramCall) -> None:
    if call.name in names(_SLEEPS):
        call.walker.sleeps = True
    elif call.name in _POLLS and re.search(_POLLS[call.name], f" {' '.join(call.args)[:1000]} "):
        call.walker.polls = True
    elif call.name not in names(_NEUTRAL):
        call.walker.works = True
        if call.name != "git" and (not _GENERATES.isdisjoint(call.args[:4]) or call.name.startswith(_GENERATORS)):
            call.review.generates = True
        acts = call.name in names(_ACTS) or not _ACT_VERBS.isdisjoint(call.args[:2])
        if acts and call.review.effect == "other":
            call.review.effect = "act"
    if "--fix" in call.args or "--write" in call.args:
        call.review.effect = "edit"
