"""Placeholders for text that cannot be known without running the command.

They are private-use characters, so they travel through variables, pipes and nested shells like any other text.
"""

UNKNOWN = "\U0010ff00"  # Any text, such as the output of a program that burn does not follow.
UNSET = "\U0010ff01"  # A variable that nothing has set. It may well be empty.
DOWNLOAD = "\U0010ff02"  # Text that came from the network.
EVERYTHING_BELOW = "*" + UNKNOWN  # All that lies below a folder, as `find` lists it.


def is_known(text: str) -> bool:
    return UNKNOWN not in text and UNSET not in text and DOWNLOAD not in text


def replace_placeholders(text: str, filler: str) -> str:
    return text.replace(UNKNOWN, filler).replace(UNSET, filler).replace(DOWNLOAD, filler)
