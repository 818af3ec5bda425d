"""What PowerShell's own commands do, said in the file effects and program calls that the guards know."""

import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple

from burnguard.guards import files
from burnguard.guards.placeholders import DOWNLOAD, UNKNOWN, UNSET
from burnguard.guards.shell import readers
from burnguard.guards.shell.options import Options, names
from burnguard.guards.shell.walker import ProgramCall
from burnguard.guards.windows import members
from burnguard.guards.windows.parameters import Bound
from burnguard.guards.windows.session import Session, Value, derived, marks_in
from burnguard.guards.windows.syntax import program_arguments
from burnguard.guards.workspace import is_glob

_OTHER_DRIVE = r"(?i)(?:env|hk\w+|registry|cert|function|alias|variable|wsman):"
_VARIABLE = r"(?i)env:[\\/]?(.*)"
_CLOUD_CALLS = {
    "remove-s3bucket": "aws s3 rb",
    "get-secsecretvalue": "aws secretsmanager get-secret-value",
    "get-azaccesstoken": "az account get-access-token",
}


def _paths(session: Session, words: Value) -> Value:
    return [session.path(word) for word in words if word and not re.match(_OTHER_DRIVE, word)]


def _variables(session: Session, words: Value) -> Value:
    """What the paths on the drive `Env:` hold."""
    found = []
    for name in (variable[1] for word in words if (variable := re.match(_VARIABLE, word))):
        if name and not is_glob(name):
            found.append(session.environment(name))
        else:
            found += session.run(["grep", "-i", "--", name.replace("*", ".*")], session.run(["printenv"]))
    return found


def _chosen(session: Session, given: Bound, *, recursive: bool) -> Value:
    """The paths, narrowed by -Filter and -Include."""
    paths, patterns = _paths(session, given.or_piped("path")), given["filter include"]
    if not patterns:
        return paths
    folders = ["." if path == "*" else path.removesuffix("/*") for path in paths]
    return [path for folder in folders for path in session.search(folder, patterns, recursive=recursive)]


def _remove(session: Session, call: ProgramCall, given: Bound) -> Value:
    for word in given["path"]:
        if variable := re.match(_VARIABLE, word):
            session.set_environment(variable[1], UNSET)
    session.remove(call, _chosen(session, given, recursive=given.has("recurse")), recursive=given.has("recurse"))
    return []


def _list(session: Session, call: ProgramCall, given: Bound) -> Value:
    words = given.or_piped("path") or ["Env:" if session.is_in_environment else "."]
    found, recursive = _variables(session, words), given.has("recurse depth s")
    for path in _paths(session, words):
        patterns = given["filter"] or given["include"]
        folder, name = posixpath.split(path)
        if is_glob(name):
            found += session.search(folder or ".", patterns or [name], recursive=recursive)
        elif session.is_file(path) and not recursive:
            found.append(path)
        else:
            found += session.search(path, patterns, recursive=recursive)
    return found


def _item(session: Session, call: ProgramCall, given: Bound) -> Value:
    words = given.or_piped("path")
    return _variables(session, words) + [session.absolute(path) for path in _paths(session, words)]


def _content(session: Session, call: ProgramCall, given: Bound) -> Value:
    session.walker.polls |= given.has("tail wait last")
    paths = _chosen(session, given, recursive=False)
    found = [text for path in paths for text in session.content(path, whole=given.has("raw"))]
    is_whole = call.name == "get-content" and not given.has("totalcount head first tail last")
    return _variables(session, given["path"]) + (found if is_whole else derived(*found))


def _write(session: Session, call: ProgramCall, given: Bound) -> Value:
    value = given.or_piped("value inputobject")
    text = value if call.name in names("set-content add-content out-file tee-object clear-content") else derived(*value)
    paths = given["path filepath"] or (given.piped or [] if call.name == "clear-content" or given["value"] else [])
    for path in _paths(session, paths):
        if not (given.has("noclobber") and session.exists(path)):
            append = call.name == "add-content" or given.has("append")
            session.write(path, [] if call.name == "clear-content" else text, append=append)
    return value if call.name == "tee-object" else []


def _new_item(session: Session, call: ProgramCall, given: Bound) -> Value:
    kind, made = given.first("itemtype", "file").lower(), []
    for word in given["path"] or ["."]:
        word = f"{word}/{given.first('name')}" if given["name"] else word
        if variable := re.match(_VARIABLE, word):
            session.set_environment(variable[1], " ".join(given["value"]))
        for path in _paths(session, [word]) if call.name == "new-item" else ():
            made.append(session.absolute(path))
            if kind.startswith(("sym", "hard", "junction")):
                session.run(["ln", "-s", "-n", "--", session.path(given.first("target value", UNKNOWN)), path])
            elif kind.startswith("d"):
                session.run(["mkdir", path])
            elif given.has("force") or not session.exists(path):
                session.write(path, given.or_piped("value"))
    return made


def _copy(session: Session, call: ProgramCall, given: Bound) -> Value:
    sources = _chosen(session, given, recursive=given.has("recurse"))
    # Without -Force, a move never replaces a file.
    program = ["cp", "-r"] if call.name == "copy-item" else ["mv"] if given.has("force") else ["mv", "-n"]
    session.run([*program, "--", *sources, session.path(given.first("destination", "."))])
    return []


def _rename(session: Session, call: ProgramCall, given: Bound) -> Value:
    name = session.path(given.first("newname", UNKNOWN))
    for path in _paths(session, given.or_piped("path")):
        session.run(["mv", "-n", "--", path, posixpath.join(posixpath.dirname(path), posixpath.basename(name))])
    return []


def _select_string(session: Session, call: ProgramCall, given: Bound) -> Value:
    options = ["-q"] * given.has("quiet") + ["-v"] * given.has("notmatch")
    options += (word for pattern in given["pattern"] for word in ("-e", pattern))
    session.matches_only_names = readers.shows_only_names(Options(["-o"]), given["pattern"])
    piped = given.or_piped("inputobject")
    listed = [item for item in piped if item in session.walker.found_paths or (is_glob(item) and not marks_in(item))]
    sources = session.files_in("".join(piped))
    if paths := _paths(session, given["path"]) or listed or sources:
        # The search counts as reading only if its lines are shown, and if `grep` would count as reading.
        if given.has("quiet") or session.finds_only_public_values(options, paths):
            return [UNKNOWN]
        return derived(*(text for path in paths for text in session.content(path)))
    return derived(*session.run(["grep", *options], piped))


def _location(session: Session, call: ProgramCall, given: Bound) -> Value:
    session.is_in_environment = re.match(_VARIABLE, given.first("path")) is not None
    if call.name == "push-location":
        session.folders.append(session.scope.cwd)
    if call.name == "pop-location":
        session.scope.cwd = session.folders.pop() if session.folders else session.scope.cwd
    elif given.or_piped("path") or call.name == "set-location":
        session.run(["cd", "--", session.path(next(iter(given.or_piped("path")), "~"))])
    return []


def _join_path(session: Session, call: ProgramCall, given: Bound) -> Value:
    rest = [part.lstrip("\\/") for part in given["childpath additionalchildpath"]]
    return ["/".join([path.rstrip("\\/"), *rest]) for path in given.or_piped("path")]


def _split_path(session: Session, call: ProgramCall, given: Bound) -> Value:
    if given.has("leafbase extension qualifier noqualifier isabsolute"):
        return [UNKNOWN]
    parts = [posixpath.split(session.path(path).rstrip("/")) for path in given.or_piped("path")]
    return [name if given.has("leaf") else folder or UNKNOWN for folder, name in parts]


def _test_path(session: Session, call: ProgramCall, given: Bound) -> Value:
    found = [session.exists(path) for path in _paths(session, given.or_piped("path"))]
    return [str(found[0])] if len(found) == 1 and found[0] is not None else [UNKNOWN]


def _download(session: Session, call: ProgramCall, given: Bound) -> Value:
    session.show_files("".join(given.or_piped("body") + given["form headers uri"]))
    call.read(*(item for item in given["form"] if session.is_file(item)))
    words = ["curl", *(word for path in given["infile"] for word in ("-T", session.path(path)))]
    words += (word for path in given["outfile destination"] for word in ("-o", session.path(path)))
    words += (word for method in given["method"] for word in ("-X", method.upper()))
    session.run([*words, "--", *given["uri source"]])
    return [] if given["outfile destination"] and not given.has("passthru") else [DOWNLOAD]


def _start_process(session: Session, call: ProgramCall, given: Bound) -> Value:
    args = program_arguments(" ".join(given["argumentlist"]))
    with session.keeping_folder():
        for path in given["workingdirectory"]:
            session.scope.cwd = call.folder(session.path(path))
        output = session.run_program([given.first("filepath path", UNKNOWN), *args])
    for path in given["redirectstandardoutput redirectstandarderror"]:
        session.write(path, derived(*output))
    return [UNKNOWN]


def _processes(session: Session, call: ProgramCall, given: Bound) -> Value:
    chosen = [re.sub(r"(?i)\.exe$|(?<=.)\*$|^\*(?=.)", "", name).replace("*", ".") for name in given["name"]]
    if call.name == "stop-process":
        return session.run([call.name, *chosen, *given.or_piped("id inputobject")])
    session.walker.polls = True
    return session.run([call.name, *(chosen or given["id"] or ["."])])


def _query(session: Session, call: ProgramCall, given: Bound) -> Value:
    """Programs that a query chooses by nothing but their name are what `Get-Process` gives."""
    query = f"{given.first('query classname class')} where {given.first('filter')}"
    if name := process_name(query.removesuffix(" where ").lower().partition("win32_")[2]):
        return session.run(["get-process", name])
    return session.run(["get-process", "."]) if query.lower() == "win32_process where " else [UNKNOWN]


def process_name(query: str) -> str:
    """The name in `process where name='node.exe'`."""
    found = re.fullmatch(r"(?i)process where \W*name ?(?:=|like)\W*([\w-]+)(?:\.exe)?\W*", query[:200])
    return found[1] if found else ""


def _end_programs(session: Session, call: ProgramCall, given: Bound) -> Value:
    if call.name.startswith("remove") or given.first("methodname name").lower() == "terminate":
        session.run(["stop-process", *given.or_piped("inputobject")])
    return [UNKNOWN]


def cloud_call(name: str, words: Value) -> Value:
    """The call of `az` or `aws` that does what one of their vendors' cmdlets does, if the rulebooks know it."""
    if resource := re.fullmatch(r"remove-az(?!context|config)\w*?(tag|blob|rule|ruleconfig)?", name[:80]):
        return ["az", (resource[1] or "resource").removesuffix("config"), "delete"]
    if resource := re.fullmatch(r"remove-(ec2|rds|cfn|ddb|ecs|eks|ecr|lm|iam|sqs|sns|r53)([a-z]+)", name[:80]):
        return ["aws", resource[1], f"delete-{resource[2].replace('tag', 'tags')}"]
    if name == "get-azkeyvaultsecret" and "-asplaintext" in map(str.lower, words):
        return ["az", "keyvault", "secret", "show"]
    return _CLOUD_CALLS.get(name, "").split()


def _archive(session: Session, call: ProgramCall, given: Bound) -> Value:
    paths, target = _paths(session, given.or_piped("path")), session.path(given.first("destinationpath", "."))
    if call.name == "expand-archive":
        call.write_unknown_files(target)
    else:
        call.read(*paths, recursive=True)
    return []


def _upload(session: Session, call: ProgramCall, given: Bound) -> Value:
    call.read(*_paths(session, given["attachments file folder"]), recursive=True)
    session.show_files("".join(given.everything))
    return []


def _permissions(session: Session, call: ProgramCall, given: Bound) -> Value:
    for path in call.paths(*_paths(session, given["path"])):
        files.change_permissions(session.review, path, disables=False)
    return []


def _registry_values(session: Session, call: ProgramCall, given: Bound) -> Value:
    """The registry holds the variables that every program starts with."""
    if not any(re.match(r"(?i)(?:hk|registry:).*[\\/:]environment\W?$", path) for path in given["path"]):
        return [UNKNOWN]
    return [*map(session.environment, given["name"])] or session.run(["printenv"])


def _remove_tasks(session: Session, call: ProgramCall, given: Bound) -> Value:
    session.walker.marks.arrive("".join(given.or_piped("inputobject")), call.name)
    return []


def _wipe(session: Session, call: ProgramCall, given: Bound) -> Value:
    session.review.flag("disk.wipe", session.review.actor)
    return []


def _show(session: Session, call: ProgramCall, given: Bound) -> Value:
    session.show(given.or_piped("object message"))
    return []


def _sql(session: Session, call: ProgramCall, given: Bound) -> Value:
    options = {"-S": "serverinstance", "-d": "database", "-Q": "query", "-i": "inputfile"}
    words = [word for option, name in options.items() for value in given[name] for word in (option, value)]
    return session.run_program(["sqlcmd", *words])


def _new_object(session: Session, call: ProgramCall, given: Bound) -> Value:
    arguments = [[item] for item in given["argumentlist property"]]
    return members.of_type(session, given.first("typename").lower(), "new", arguments)


def _json(session: Session, call: ProgramCall, given: Bound) -> Value:
    """The text of a JSON file stands for its object too, so that the shield can compare it after a change."""
    value = given.or_piped("inputobject")
    is_whole = call.name == "convertfrom-json" or given.has("depth")  # Without a depth, deep values are cut off.
    return value if is_whole and len(value) == 1 and session.files_in(value[0]) else derived(*value)


def _add_member(session: Session, call: ProgramCall, given: Bound) -> Value:
    value = derived(*given.piped or [], *given.everything)
    session.forget_text(value)
    return value


class Cmdlet(NamedTuple):
    name: str
    signature: str  # See `Bound`.
    run: Callable[[Session, ProgramCall, Bound], Value]


_WRITES = "path value/filepath inputobject width delimiter variable/append noclobber nonewline notypeinformation"
_REQUEST = (
    "uri/outfile infile method body form headers contenttype timeoutsec useragent websession sessionvariable proxy/"
    "usebasicparsing skipcertificatecheck skiphttperrorcheck"
)
# Each key has cmdlets, each with its aliases after colons.
_TABLE: dict[str, tuple[str, Callable[[Session, ProgramCall, Bound], Value]]] = {
    "Remove-Item:rm:ri:del:erase:rd:rmdir": ("path/stream/", _remove),
    "Get-ChildItem:gci:ls:dir": ("path filter/depth attributes/file directory hidden name s", _list),
    "Get-Item:gi Resolve-Path:rvpa Convert-Path:cvpa": ("path//relative", _item),
    "Get-Content:gc:cat:type Import-Csv:ipcsv Import-Clixml Format-Hex:fhx": (
        "path/totalcount head first tail last readcount delimiter header/raw wait asbytestream",
        _content,
    ),
    "Set-Content:sc Add-Content:ac Clear-Content:clc Out-File Tee-Object:tee Export-Csv:epcsv Export-Clixml": (
        _WRITES,
        _write,
    ),
    "New-Item:ni Set-Item:si": ("path value/name itemtype target/", _new_item),
    "Copy-Item:cp:copy:cpi Move-Item:mv:move:mi": ("path destination//container", _copy),
    "Rename-Item:ren:rni": ("path newname//", _rename),
    "Select-String:sls": (
        "pattern path/context inputobject/quiet notmatch simplematch casesensitive list allmatches raw",
        _select_string,
    ),
    "Set-Location:cd:sl:chdir Push-Location:pushd Pop-Location:popd": ("path/stackname/", _location),
    "Get-Location:pwd:gl": ("//", lambda session, call, given: [session.scope.cwd]),
    "Join-Path": ("path childpath additionalchildpath//resolve", _join_path),
    "Split-Path": ("path//parent leaf leafbase extension qualifier noqualifier isabsolute resolve", _split_path),
    "Test-Path": ("path/pathtype/", _test_path),
    "New-TemporaryFile": ("//", lambda session, call, given: [session.temporary_file()]),
    "Invoke-WebRequest:iwr:curl:wget Invoke-RestMethod:irm": (_REQUEST, _download),
    "Start-BitsTransfer": ("source destination//", _download),
    "Start-Process:start:saps": (
        "filepath argumentlist/workingdirectory verb windowstyle redirectstandardoutput redirectstandarderror path/"
        "wait nonewwindow",
        _start_process,
    ),
    "Get-Process:gps:ps": ("name/id/", _processes),
    "Stop-Process:spps:kill": ("id/name inputobject/", _processes),
    "Expand-Archive Compress-Archive": ("path destinationpath/compressionlevel/update", _archive),
    "Send-MailMessage Write-S3Object Set-AzStorageBlobContent": ("/attachments file folder/", _upload),
    "Get-ItemProperty:gp Get-ItemPropertyValue:gpv": ("path name//", _registry_values),
    "Unregister-ScheduledTask": ("taskname/taskpath inputobject/", _remove_tasks),
    "Set-Acl Set-ItemProperty:sp": ("path name value/aclobject/", _permissions),
    "Format-Volume Clear-Disk Initialize-Disk Remove-Partition Remove-VirtualDisk Reset-PhysicalDisk": ("//", _wipe),
    "Write-Output:echo:write": ("inputobject//noenumerate", lambda session, call, given: given.or_piped("inputobject")),
    "Write-Host Write-Warning Write-Error Write-Information Out-Host:oh": (
        "object/message foregroundcolor backgroundcolor separator/nonewline",
        _show,
    ),
    "Out-Null": ("//", lambda session, call, given: []),
    "Set-Clipboard:scb": ("value//", lambda session, call, given: session.run(["clip"], given.or_piped("value"))),
    "ConvertFrom-Json ConvertTo-Json": ("inputobject/depth/", _json),
    "Add-Member": ("//", _add_member),
    "Get-CimInstance:gcim Get-WmiObject:gwmi": ("classname/class query namespace property/", _query),
    "Invoke-CimMethod Remove-CimInstance Remove-WmiObject": ("/methodname name inputobject/", _end_programs),
    "Measure-Object:measure Get-FileHash Get-Member:gm ConvertTo-SecureString": ("//", lambda *_: [UNKNOWN]),
    "Start-Sleep:sleep": ("//", lambda session, call, given: session.run(["sleep"])),
    "Invoke-Sqlcmd": ("query/serverinstance database inputfile/", _sql),
    "New-Object": ("typename argumentlist/property comobject/", _new_object),
    "Sort-Object:sort Get-Unique:gu": ("//", lambda session, call, given: given.piped or []),
    "Format-Table:ft Format-List:fl Format-Wide:fw Out-String Group-Object:group "
    "ConvertTo-Csv ConvertFrom-Csv ConvertFrom-StringData Compare-Object:compare:diff Join-String": (
        "//",
        lambda session, call, given: derived(*given.piped or [], *given.everything),
    ),
}
CMDLETS = {
    alias.lower(): Cmdlet(entry.partition(":")[0], signature, run)
    for listed, (signature, run) in _TABLE.items()
    for entry in listed.split()
    for alias in entry.split(":")
}
