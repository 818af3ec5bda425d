"""Programs that pack, unpack or upload files, and may then remove their sources."""

import os
import re

from burnguard.guards import files
from burnguard.guards.placeholders import UNKNOWN
from burnguard.guards.shell.options import Options, names
from burnguard.guards.shell.walker import ProgramCall, unknown_output
from burnguard.guards.stakes import Risk

_MAX_MEMBERS = 500
_TAR_VALUED = "-f -C -T -X -I --file --directory --exclude --files-from --exclude-from --use-compress-program"
# By the ending that they add: the programs that compress, and those that only decompress.
_COMPRESSORS = {
    ".gz": ("gzip pigz", "gunzip unpigz"),
    ".bz2": ("bzip2 pbzip2 lbzip2", "bunzip2"),
    ".xz": ("xz", "unxz"),
    ".lzma": ("lzma", "unlzma"),
    ".lz": ("lzip", ""),
    ".Z": ("compress", "uncompress"),
    ".zst": ("zstd", "unzstd"),
    ".lz4": ("lz4", "unlz4"),
    ".br": ("brotli", ""),
}
_KEEP_SOURCES = (".zst", ".lz4", ".br")  # Unless they are given --rm.
_UPLOADS = {
    "aws": ["s3 mv"],
    "gsutil": ["mv"],
    "gcloud": ["storage mv"],
    "rclone": ["move", "moveto"],
    "mc": ["mv"],
    "s5cmd": ["mv"],
}


def run(call: ProgramCall) -> str:
    if call.program.endswith("tar"):
        _tar(call)
    elif call.program in ("zip", "unzip"):
        _zip(call)
    elif call.program in _UPLOADS:
        _upload(call)
    elif call.name.startswith(("7z", "rar", "unrar")):
        _seven_zip(call)
    else:
        _compress(call)
        return call.stdin
    return unknown_output(call.stdin)


def remove_sources(call: ProgramCall, sources: list[str], risk: Risk = "possible") -> None:
    """The sources go once they are in an archive or on a server, from where git and burn cannot bring them back.

    They are saved. But since a copy remains, nobody is asked about what is too large, or lies outside the project.
    """
    review = call.review
    call.remove(*sources, moved=True)
    for path in call.paths(*sources):
        files.note_delete(review, path, recursive=True, risk=risk)
        entry = review.workspace.entry(path)
        if entry in review.workspace.checkouts and risk != "unlikely" and os.path.lexists(f"{entry}/.git"):
            files.flag_delete(review, "delete.project", entry)  # The saves would go too.


def _pack(call: ProgramCall, archive: str, members: list[str], *, removes: bool) -> None:
    call.read(*members[:_MAX_MEMBERS], recursive=True)
    if removes and archive == "/dev/null":
        call.remove(*members, recursive=True)
    elif removes:
        remove_sources(call, members)


def _listed_in(call: ProgramCall, name: str) -> list[str]:
    return call.content(name).splitlines()[:_MAX_MEMBERS]


def _unpack(call: ProgramCall, folder: str, members: list[str]) -> None:
    call.write_unknown_files(folder)
    for member in members:
        call.write(_below(call, folder, member))


def _below(call: ProgramCall, folder: str, member: str) -> str:
    return call.review.workspace.absolute(member, call.path(folder))


def _tar(call: ProgramCall) -> None:
    args = call.args
    if args and not args[0].startswith("-"):
        args = ["-" + args[0], *args[1:]]
    options = Options(args, _TAR_VALUED, long="--remove-files")
    folder, archive = next(iter(options.values("-C --directory")), "."), "".join(options.values("-f --file")[-1:])
    if options.has("-x --extract --get"):
        if not options.has("-t -O --to-stdout"):
            _unpack(call, folder, options.operands)
    elif not options.has("-t --list"):
        removes = options.has("--remove-files")
        listed = [line for name in options.values("-T --files-from") if removes for line in _listed_in(call, name)]
        folders = dict.fromkeys([folder, *options.values("-C --directory"), *["."] * removes])
        members = [_below(call, folder, name) for name in options.operands + listed]
        # Each -C holds only for the names after it.
        others = (_below(call, each, name) for each in list(folders)[1:8] for name in options.operands if name != ".")
        _pack(call, archive, [*members, *filter(os.path.lexists, others)], removes=removes)
        if archive not in ("", "-") and options.has("-c --create"):
            files.note_overwrite(call.review, call.review.workspace.real(call.path(archive)), "unlikely")


def _zip(call: ProgramCall) -> None:
    if call.name == "unzip":
        options = Options(call.args, "-x -d -P")
        if not options.has("-l -t -p"):
            _unpack(call, next(iter(options.values("-d")), "."), options.operands[1:])
        return
    options = Options(call.args[: call.args.index("-x")] if "-x" in call.args else call.args, "-P -b -n")
    archive, *members = options.operands or [""]
    removes = options.has("-m --move")
    _pack(call, archive, members + _listed_in(call, "-") * (removes and options.has("-@")), removes=removes)


def _seven_zip(call: ProgramCall) -> None:
    """7-Zip and RAR, whose first word says what they do."""
    verb, archive, *members = *(arg for arg in call.args if not arg.startswith("-")), "", ""
    members = [name for each in members if each for name in (_listed_in(call, each[1:]) if each[0] == "@" else [each])]
    if verb in ("x", "e"):
        _unpack(call, next((arg[2:] for arg in call.args if re.match(r"-o[^+-]", arg)), "."), [])
    elif verb in names("a u m mf"):
        removes = verb.startswith("m") or not {"-sdel", "-df", "-dw", "-dr"}.isdisjoint(call.args)
        _pack(call, archive, members or ["*"], removes=removes)


def _compress(call: ProgramCall) -> None:
    ending = next(ending for ending, listed in _COMPRESSORS.items() if call.program in " ".join(listed).split())
    options = Options(call.args, "-S -T -o --suffix --threads")
    if options.has("-c --stdout --to-stdout"):
        call.read(*options.operands)
        return
    if options.has("-l -t --list --test"):
        return
    unpacks = options.has("-d --decompress --uncompress") or call.program in names(_COMPRESSORS[ending][1])
    for source in call.paths(*options.operands) if options.has("-f --force") else ():
        made = source.removesuffix(ending) if unpacks else source + ending
        for target in map(call.path, options.values("-o") or [made] * (made != source)):
            files.note_overwrite(call.review, call.review.workspace.real(target), "certain" if unpacks else "unlikely")
    if options.has("--rm -j") if ending in _KEEP_SOURCES else not options.has("-k --keep"):
        remove_sources(call, options.operands, "unlikely")  # Each file stays where it was, in another form.


def _upload(call: ProgramCall) -> None:
    words = Options(call.args, "--profile --region --endpoint-url --exclude --include --acl --storage-class").operands
    for verb in map(str.split, _UPLOADS[call.program]):
        if words[: len(verb)] == verb and {"--dryrun", "--dry-run"}.isdisjoint(call.args):
            sources = words[len(verb) : -1]
            remove_sources(call, [each for each in sources if not re.match(r"[\w-]{2,}:", each) and each != UNKNOWN])
