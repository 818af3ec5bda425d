"""The door for hosts' hooks: one handler, the worker that keeps it warm, and the status line."""
