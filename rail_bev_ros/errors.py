"""The error that users are meant to read."""


class InputError(Exception):
    """A file, message or setting cannot be used. The text is one line: what, and why."""
