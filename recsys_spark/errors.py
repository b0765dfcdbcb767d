"""The errors that we raise on purpose. Each says what is wrong, where, and what to do."""


class RecsysError(Exception):
    """Something failed that is no fault of the input."""

    exit_status = 1


class InputError(RecsysError, ValueError):
    """Bad usage, settings or input."""

    exit_status = 2


class NewerFormat(InputError):
    """Something was stored by a later release than this one."""


class Refused(RecsysError):
    """A nightly check would not let a run be published."""

    exit_status = 3
