"""The error that users are meant to read."""


class PacekeeperError(Exception):
    """Bad input or a bad state. The message names the thing, the cause and the way out."""
