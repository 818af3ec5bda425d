"""Run the breaker over the user's past sessions.

`turns` reads a session, `events` makes events of them all, `feeding` puts those to the breaker, and `enforcing` works
out what its refusals would have prevented.
"""
