"""What the package raises."""


class Error(Exception):
    """There is no result. The message says why."""


class InputError(Error):
    """The arguments, the scenario or the trace are wrong."""


class RunError(Error):
    """The input was good, but the run could not finish, as when a device fills up."""


class ResultWarning(UserWarning):
    """A figure is likely to mislead, or some points of a sweep have none."""
