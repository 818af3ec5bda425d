"""One budget across machines: its schema on PostgreSQL, each machine's syncs, and the reports.

This is not a repository's "team policy", which `policy/team.py` applies.
"""
