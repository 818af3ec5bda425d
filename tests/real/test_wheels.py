"""The README's install needs no compiler, whichever system and Python it meets."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from tests.helpers import ROOT
from tests.real.network import for_installing
from tests.real.programs import INSTALL_ENV, conda, pip

PROJECT = ROOT / "pyproject.toml"
ALLOWED = SpecifierSet(tomllib.loads(PROJECT.read_text())["project"]["requires-python"])
NEWEST = 15  # The newest Python 3 that this uv installs.
PYTHONS = list(ALLOWED.filter(f"3.{minor}" for minor in range(NEWEST + 1)))
PLATFORMS = [
    "aarch64-apple-darwin",
    "x86_64-apple-darwin",
    "x86_64-pc-windows-msvc",
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
]


@pytest.fixture(scope="module")
def uv(tmp_path_factory):
    program, cache = pip("uv==0.14.0") / "uv", tmp_path_factory.mktemp("uv")

    def run(*args, input="", **env):
        env |= {"UV_CACHE_DIR": str(cache), "UV_PYTHON_DOWNLOADS": "never", "MACOSX_DEPLOYMENT_TARGET": "14.0"}
        with for_installing():
            return subprocess.run(
                [program, *args],
                input=input,
                cwd=ROOT,
                env=INSTALL_ENV | env,
                capture_output=True,
                text=True,
                timeout=300,
            )

    return run


def lack_of_wheels(uv, platform, python, *source, input=""):
    """What uv says if a version that it picks has no wheel. It picks the newest, be there a wheel or not."""
    resolve = "pip", "compile", "-q", "-p", sys.executable, "--python-platform", platform, "--python-version", python
    picked = uv(*resolve, *source, input=input)
    assert picked.returncode == 0 and "google-re2==" in picked.stdout, picked.stderr
    wheels = uv(*resolve, "--offline", "--only-binary", ":all:", "-", input=picked.stdout)
    return f"{wheels.returncode}: {wheels.stderr}" if wheels.returncode else ""


@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("platform", PLATFORMS)
def test_every_version_that_uv_picks_has_a_wheel(uv, platform, python):
    assert lack_of_wheels(uv, platform, python, PROJECT, "--extra", "team") == ""


def test_a_version_without_a_wheel_is_found(uv):
    lack = lack_of_wheels(uv, "aarch64-apple-darwin", "3.13", "-", input="google-re2<=1.1.20261208")
    assert "google-re2==1.1.20261208 has no usable wheels" in " ".join(lack.split())


def test_the_readmes_command_passes_over_a_python_that_is_too_new(uv, tmp_path):
    command = shlex.split(re.search(r"^uv (tool install [^#\n]*)", (ROOT / "README.md").read_text(), re.M)[1])
    path = f"{conda(f'python=3.{NEWEST}')}:{Path(sys.executable).resolve().parent}:/usr/bin:/bin"
    assert uv("python", "find", "--no-project", "--system", "--show-version", PATH=path).stdout.startswith(
        f"3.{NEWEST}."
    )
    done = uv(*command, PATH=path, UV_TOOL_DIR=str(tmp_path), UV_TOOL_BIN_DIR=str(tmp_path / "bin"))
    assert done.returncode == 0, done.stderr
    assert re.search(r"version_info = (\S+)", (tmp_path / "burnguard/pyvenv.cfg").read_text())[1] in ALLOWED
    check = [tmp_path / "bin/burn", "check", "--command", "true && git push -f"]
    checked = subprocess.run(check, capture_output=True, timeout=60)
    assert b"git.push.force" in checked.stdout, checked
