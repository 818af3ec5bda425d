"""Run a host's hook as `burn hook HOST` does, without the `site` module and the imports that would double its time.

A project's settings are shared, so they cannot name the path of anybody's burn. An installer puts this script at a
fixed place beside Python instead (`hook_scripts.QUICK_START`), where the project's command finds it.
"""

import sys

assert sys.platform != "win32"

import posix  # noqa: E402


def scripts_folder() -> str:
    """It is spelled as `burn init` spells it, so that all the hooks share one worker."""
    prefix = sys.path[0].removesuffix("/share/burnguard")
    packages = f"{prefix}/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    if posix.access(f"{packages}/burnguard/hooks", posix.F_OK):
        return f"{packages}/burnguard/hooks"
    for name in ("_burnguard.pth", "_editable_impl_burnguard.pth"):  # It names the source folder of a checkout.
        if posix.access(f"{packages}/{name}", posix.F_OK):
            with open(f"{packages}/{name}", "rb") as file:
                return file.read().decode().strip().removesuffix("shared") + "hooks"
    return ""


folder, host = scripts_folder(), sys.argv[1]
if folder and posix.access(f"{folder}/{host}.py", posix.F_OK):
    sys.path[0] = folder
    del sys.argv[1]
    __import__(host)
else:  # This Python keeps its packages elsewhere.
    import site

    site.main()
    from burnguard.__main__ import main

    sys.argv.insert(1, "hook")
    main()
