"""A sweep's files: its plan, and one file per finished trial, which is never rewritten."""

import statistics
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from sim2wire._util.files import read_json, write_atomically
from sim2wire.spec.errors import InputError
from sim2wire.spec.validation import Record, check_format, validate
from sim2wire.sweep.space import Dimension

FORMAT = 1
MAX_TRIALS = 10_000
MAX_SEEDS = 100
SENT = "sent"
"""The subfolder of a sweep that holds the files that are sent to its workers."""
_PLAN = "sweep.json"


class Plan(Record):
    """What a sweep will train, as stored in sweep.json."""

    format: Literal[1] = 1
    task: str
    robot_folder: str | None = None
    """The path of the sweep's copy of a robot's folder, relative to `SENT`."""
    algo: str
    settings: dict[str, Any]
    space: dict[str, Dimension]
    trials: Annotated[int, Field(ge=1, le=MAX_TRIALS)]
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)]
    seed: int

    @field_validator("robot_folder")
    @classmethod
    def _stays_inside(cls, folder: str | None) -> str | None:
        """Keep a downloaded sweep from running code that is outside its own folder."""
        if folder and (Path(folder).is_absolute() or ".." in Path(folder).parts):
            raise ValueError("must be inside the sweep's folder")
        return folder


class Trial(Record):
    """The stored result of one trial."""

    point: dict[str, Any]
    """The value of each varied setting, with a choice as its index. If none varies, the seed."""
    scores: list[float]
    """Each seed's best evaluation score. After an early stop, the last may be unfinished."""
    complete: bool
    failure: str | None = None
    seconds: float

    @property
    def score(self) -> float | None:
        """The mean score over the seeds. None if the trial failed."""
        return statistics.fmean(self.scores) if self.scores and not self.failure else None


def read_sent_files(sweep_folder: Path) -> dict[str, bytes]:
    """Return the content of each file that the workers need, by its path within `SENT`."""
    sent = sweep_folder / SENT
    files = (each for each in sent.rglob("*") if each.is_file())
    return {file.relative_to(sent).as_posix(): file.read_bytes() for file in files}


class Journal:
    """Reads a sweep's plan and finished trials from its folder, and adds new trials to it."""

    def __init__(self, folder: Path) -> None:
        if not (path := folder / _PLAN).is_file():
            raise InputError(f"{folder} is not a sweep. Name a folder that `sim2wire sweep` made.")
        check_format(data := read_json(path), FORMAT, str(path))
        self.folder = folder
        self.plan = validate(Plan, data, str(path))
        self.trials = [
            validate(Trial, read_json(each), str(each))
            for each in sorted((folder / "trials").glob("[0-9]*.json"))
        ]

    @classmethod
    def start(cls, folder: Path, plan: Plan) -> "Journal":
        """Write `plan` to `folder`, and open the journal. Any trials already there are kept."""
        (folder / "trials").mkdir(exist_ok=True)
        write_atomically(folder / _PLAN, plan.model_dump_json(indent=2).encode() + b"\n")
        return cls(folder)

    @staticmethod
    def is_in(folder: Path) -> bool:
        """Whether `folder` holds a sweep."""
        return (folder / _PLAN).is_file()

    def add(self, trial: Trial) -> None:
        numbers = (int(each.stem) for each in (self.folder / "trials").glob("[0-9]*.json"))
        path = self.folder / "trials" / f"{max(numbers, default=0) + 1:05}.json"
        write_atomically(path, trial.model_dump_json(indent=2).encode() + b"\n")
        self.trials.append(trial)
