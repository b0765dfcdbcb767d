"""The errors that we raise on purpose. Each says what is wrong, where, and what to do."""

from recsys_spark.runs import Run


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

    def __init__(self, run: Run) -> None:
        failed = [f"  {check.name}: {check.detail}" for check in run.failed]
        lines = ["the run was refused, and the live run is unchanged.", *failed, "To publish it anyway, add --force."]
        if run.previous:
            lines.append(
                f"If the live run, {run.previous}, is the wrong one, --force makes tonight's the yardstick, "
                f"and so does an earlier one with: recsys-spark rollback {run.out or 'ROOT'} --to RUN"
            )
        super().__init__("\n".join(lines))
        self.run = run
