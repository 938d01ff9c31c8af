"""The errors that stop a training run part-way."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sim2wire.spec.errors import TrainingError, one_line


class TrainingStoppedError(TrainingError):
    """Training failed after `steps` steps. `reason` gives the cause, in whole sentences."""

    def __init__(self, reason: str, steps: int, run: Path) -> None:
        super().__init__(reason, steps, run)  # Pickling between processes needs these.
        self.reason = reason
        self.steps = steps
        self.run = run

    def __str__(self) -> str:
        return (
            f"Training stopped after {self.steps:,} steps: "
            f"{self.reason[0].lower()}{self.reason[1:]} Any checkpoints in {self.run} are intact."
        )


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failed write, such as one to a full disk, into an error that names `path`."""
    try:
        yield
    except OSError as error:
        raise TrainingError(f"Can't write {path}: {error.strerror or one_line(error)}.") from error
