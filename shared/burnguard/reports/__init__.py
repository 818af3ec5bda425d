"""Read-only reports, as data. The commands turn them into text, JSON or a page."""
