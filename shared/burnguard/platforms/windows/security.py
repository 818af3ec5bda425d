"""Who may open a file or a pipe. The lists are written in SDDL, which is Windows's text form for them."""

import sys

assert sys.platform == "win32"

import _winapi
import re
from ctypes import Structure, WinError, byref, create_string_buffer, sizeof
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPVOID, LPWSTR
from functools import cache

from burnguard.platforms.windows.api import advapi32, checked, kernel32

_TOKEN_QUERY, _TOKEN_USER, _TOKEN_INTEGRITY_LEVEL = 8, 1, 25
_FILE_OBJECT, _OWNER, _ACCESS_LIST, _NOT_INHERITED = 1, 1, 4, 0x80000000
_ADMINISTRATORS = ("SY", "BA")  # The system itself, and the group. Like root, they can open anything anyway.
_OWNER_ITSELF = ("OW", "CO")


class Attributes(Structure):
    """SECURITY_ATTRIBUTES."""

    _fields_ = (("size", DWORD), ("descriptor", LPVOID), ("is_inherited", BOOL))


@cache
def user() -> str:
    return _id_in_token(_TOKEN_USER)


def for_private_pipe() -> Attributes:
    """Only this user, and only from a process with as many rights as this one, which may run as administrator."""
    return _attributes(f"D:P(A;;GA;;;{user()})S:(ML;;NWNR;;;{_id_in_token(_TOKEN_INTEGRITY_LEVEL)})")


def make_private_folder(path: str) -> None:
    """Python's own `mkdir(0o700)` admits the owner. In an administrator's terminal, that is not the user."""
    checked(kernel32.CreateDirectoryW(path, byref(_private("OICI"))))


def make_private_file(path: str) -> None:
    checked(advapi32.SetFileSecurityW(path, DWORD(_ACCESS_LIST | _NOT_INHERITED), LPVOID(_private("").descriptor)))


def others_with_access(path: str) -> set[str]:
    """The users and groups that a file's list admits, apart from this user and the administrators."""
    entries = _described(path, _ACCESS_LIST)
    if "NO_ACCESS_CONTROL" in entries:  # FAT has no lists.
        return {"WD"}
    admitted = set(re.findall(r"\(A;[^)]*;([^;)]+)\)", entries))
    return admitted - {*_trusted(), *_OWNER_ITSELF}


def has_trusted_owner(path: str) -> bool:
    return _described(path, _OWNER).removeprefix("O:") in _trusted()


def _trusted() -> set[str]:
    return {user(), *_ADMINISTRATORS, "LA"}  # The last is the built-in administrator's account.


def _described(path: str, part: int) -> str:
    descriptor, text = LPVOID(), LPWSTR()
    if error := advapi32.GetNamedSecurityInfoW(path, _FILE_OBJECT, part, *[None] * 4, byref(descriptor)):
        raise WinError(error)
    try:
        checked(advapi32.ConvertSecurityDescriptorToStringSecurityDescriptorW(descriptor, 1, part, byref(text), None))
        return text.value or ""
    finally:
        kernel32.LocalFree(descriptor)
        kernel32.LocalFree(text)


def _private(inheritance: str) -> Attributes:
    return _attributes("D:P" + "".join(f"(A;{inheritance};FA;;;{who})" for who in (user(), *_ADMINISTRATORS)))


@cache  # So the few descriptors are never freed.
def _attributes(sddl: str) -> Attributes:
    descriptor = LPVOID()
    checked(advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW(sddl, 1, byref(descriptor), None))
    return Attributes(sizeof(Attributes), descriptor, False)


def _id_in_token(kind: int) -> str:
    token, answer, text = HANDLE(), create_string_buffer(256), LPWSTR()
    checked(advapi32.OpenProcessToken(HANDLE(_winapi.GetCurrentProcess()), _TOKEN_QUERY, byref(token)))
    try:
        checked(advapi32.GetTokenInformation(token, kind, answer, sizeof(answer), byref(DWORD())))
        checked(advapi32.ConvertSidToStringSidW(LPVOID.from_buffer(answer), byref(text)))
        return text.value or ""
    finally:
        kernel32.CloseHandle(token)
        kernel32.LocalFree(text)
