"""The state directory: lock, journal, index, keys and receipts."""
