"""git for Windows, cross-compiled from Debian's source. The registries that CI reaches have no whole build of it."""

import os
import shutil
import subprocess

from tests.real.programs import INSTALL_ENV, installed, run, unpack_debian

_COMPILER = "gcc-mingw-w64-x86-64-win32", "gcc-mingw-w64-x86-64-win32-runtime", "binutils-mingw-w64-x86-64"
_LIBRARIES = "mingw-w64-x86-64-dev", "mingw-w64-common", "libz-mingw-w64-dev"
_SETTINGS = [
    *("uname_S=MINGW", "uname_M=x86_64", "uname_O=Msys", "uname_R=3.0", "MSYSTEM=MINGW64", "LDFLAGS=-static"),
    *("CC=x86_64-w64-mingw32-gcc-win32", "AR=x86_64-w64-mingw32-ar"),
    "GITLIBS=common-main.o libgit.a xdiff/lib.a reftable/libreftable.a",  # All but the icon.
    *(f"NO_{part}=1" for part in ("OPENSSL", "CURL", "EXPAT", "GETTEXT", "ICONV", "PERL", "TCLTK")),
    *("NEEDS_LIBICONV=", "USE_LIBPCRE=", "USE_NED_ALLOCATOR="),
]


def folder():
    """The folder of git.exe, which has git's built-in commands and none of its scripts."""
    return installed("windows-git", _install) / "mingw64/bin"


def _install(to):
    unpack_debian(build := to / "build", *_COMPILER, *_LIBRARIES)
    source = _download_source(build)
    headers = build / "usr/share/mingw-w64/include"
    for name in ("NTSecAPI.h", "Psapi.h", "tlHelp32.h"):  # git spells them so, and Windows ignores case.
        (headers / name).symlink_to(name.lower())
    flags = f"CFLAGS=-O0 -w -pipe -idirafter {headers}"
    path = f"{build}/usr/bin:{INSTALL_ENV['PATH']}"
    run("make", "-sC", source, f"-j{os.cpu_count()}", "git.exe", flags, *_SETTINGS, PATH=path)
    for name in ("mingw64/bin", "mingw64/share/git-core/templates"):
        (to / name).mkdir(parents=True)
    shutil.copy(source / "git.exe", to / "mingw64/bin")
    shutil.rmtree(build)


def _download_source(build):
    apt = "apt-get", "-qq", "-o", f"Dir::State::Lists={build}/lists", "-o", f"Dir::Cache={build}/cache"
    listing = *apt, "indextargets", "--format", "deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)", "Label: Debian"
    (build / "sources.list").write_bytes(subprocess.run(listing, capture_output=True, check=True).stdout)
    apt += "-o", f"Dir::Etc::SourceList={build}/sources.list", "-o", f"Dir::Etc::SourceParts={os.devnull}"
    run(*apt, "update")
    run("env", "-C", build, *apt, "source", "--download-only", "git")
    run("tar", "-xf", *build.glob("git_*.orig.tar.xz"), "-C", build)
    return next(build.glob("git-*/"))
