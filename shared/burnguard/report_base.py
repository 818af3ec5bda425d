from msgspec import Struct


class Report(Struct, rename="camel"):
    """The base of everything that `--json` prints: a report's fields, in camelCase, are its JSON.

    It stands apart from `reports/` because the gateway uses it too, and apart from the gateway because the reports on
    transcripts must not load that.
    """
