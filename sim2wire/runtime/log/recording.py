"""Start a log where the user asked for one, and finish it however the work ends."""

from pathlib import Path

from sim2wire.hardware.device import DeviceDescription
from sim2wire.runtime.log.folder import check_new_log, new_default_log
from sim2wire.runtime.log.recorder import Purpose, Recorder, StopRecord
from sim2wire.runtime.policy import Policy
from sim2wire.spec.errors import InputError

LogChoice = Path | bool
"""A new file, True for one in the default folder, or False for no log."""
_KEPT_DEFAULT_PARTS = 3  # With the part that is being written, they fill the default folder.


def checked_log(log: str | Path | bool) -> LogChoice:
    """Validate the user's choice of log, so that a bad name is refused before anything moves."""
    if isinstance(log, bool):
        return log
    check_new_log(Path(log))
    return Path(log)


class Recording:
    """A context manager that opens a log and always finishes it.

    Set `ending` before leaving it, and read `problem` afterwards. A log that the user named must be
    writable, but a run can go ahead without the default one.
    """

    def __init__(
        self,
        log: LogChoice,
        policy: Policy | None,
        device: DeviceDescription,
        purpose: Purpose,
        *,
        dry_run: bool = False,
    ) -> None:
        self.recorder: Recorder | None = None
        self.ending = StopRecord("error")
        self.problem: str | None = None
        """Why the log is missing or has gaps. None if it is complete."""
        try:
            if path := new_default_log() if log is True else log:
                kept_parts = _KEPT_DEFAULT_PARTS if log is True else None
                self.recorder = Recorder(
                    path, policy, device, purpose=purpose, dry_run=dry_run, kept_parts=kept_parts
                )
        except OSError as error:
            if log is not True:
                raise InputError(f"Can't write {log}: {error.strerror}.") from error
            self.problem = (
                f"There is no log, because {error.filename} can't be written: {error.strerror}."
            )

    @property
    def path(self) -> Path | None:
        return self.recorder.path if self.recorder else None

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, *_: object) -> None:
        if self.recorder:
            self.problem = self.recorder.finish(self.ending)
