"""burn as a mitmproxy addon: mitmdump -s addon/burn.py --mode reverse:http://127.0.0.1:11434 -p 18080"""

import logging
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


def load(loader: object) -> None:
    sys.path.insert(0, str(CHECKOUT / "shared"))
    try:
        from burnguard.proxy import script
    except ModuleNotFoundError as error:
        logging.error(
            f"burn: this mitmdump's Python has no {error.name}. Run {CHECKOUT}/scripts/burn proxy --upstream URL,"
            f" or install burn beside mitmproxy (with pipx: pipx inject mitmproxy {CHECKOUT})"
        )
    else:
        script.load(loader)
