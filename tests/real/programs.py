"""Install real programs at pinned versions, once, under .real/ (or $REAL_PROGRAMS)."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from tests.helpers import ROOT, box_env
from tests.real.network import for_installing

FOLDER = Path(os.environ.get("REAL_PROGRAMS", ROOT / ".real")).resolve()  # Scripts record their full path.
# Installers need the machine's proxy and certificate settings, which the tests' own environment drops.
INSTALL_ENV = dict(os.environ)


def installed(name, install):
    """Return the folder that `install(folder)` filled. An install that was cut short starts again."""
    folder = FOLDER / name.replace("/", "-").replace("*", "")
    done = folder.with_name(folder.name + ".done")
    FOLDER.mkdir(exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
            with for_installing():
                install(folder)
            done.touch()
    return folder


def run(*command, **env):
    subprocess.run([str(word) for word in command], check=True, env=INSTALL_ENV | env, stdin=subprocess.DEVNULL)


def npm(package):
    """Return the folder that holds the package's commands."""
    folder = installed(package, lambda to: run("npm", "install", "--no-audit", "--no-fund", "--prefix", to, package))
    return folder / "node_modules" / ".bin"


def conda(package):
    return (
        installed(package, lambda to: run("micromamba", "create", "-qy", "-p", to, "-c", "conda-forge", package))
        / "bin"
    )


def powershell_env():
    """Return the variables with which `pwsh` is found and runs."""
    programs = conda("powershell=7.6.6")
    return {
        "PATH": f"{box_env()['PATH']}:{programs}",
        "DOTNET_ROOT": str(programs.parent / "lib/dotnet"),
        "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
        "POWERSHELL_TELEMETRY_OPTOUT": "1",
        "POWERSHELL_UPDATECHECK": "Off",
    }


def pip(*packages):
    """Return the bin folder of a virtual environment that holds only these packages."""

    def install(folder):
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin" / "python", "-m", "pip", "install", "--quiet", *packages)

    return installed("+".join(packages), install) / "bin"


def unpack_debian(folder, *packages):
    """Unpack Debian packages into a folder, with package lists of its own. Nothing is installed on the machine."""
    (folder / "lists" / "partial").mkdir(parents=True)
    apt = "apt-get", "-qq", "-o", f"Dir::State::Lists={folder}/lists", "-o", f"Dir::Cache={folder}/cache"
    run(*apt, "update")
    run("env", "-C", folder, *apt, "download", *packages)
    for archive in folder.glob("*.deb"):
        run("dpkg", "-x", archive, folder)


def debian(package):
    """Return the folder of a Debian package's commands."""
    return installed(f"debian-{package}", lambda to: unpack_debian(to, package)) / "usr" / "bin"
