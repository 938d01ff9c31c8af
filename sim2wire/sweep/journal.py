"""A sweep on disk: its plan, and a file for each finished trial, which nothing rewrites."""

import statistics
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from sim2wire._util.files import read_json, write_atomically
from sim2wire.spec.errors import InputError
from sim2wire.spec.validation import Record, check_format, validate
from sim2wire.sweep.space import Dimension

FORMAT = 1
MAX_TRIALS, MAX_SEEDS = 10_000, 100
SENT = "sent"
"""The folder, in a sweep's own, that holds the files that its workers need."""
_PLAN = "sweep.json"


class Plan(Record):
    format: Literal[1] = 1
    task: str
    robot_folder: str | None = None
    """Where the sweep keeps its copy of a robot's files, from its own folder."""
    algo: str
    settings: dict[str, Any]
    space: dict[str, Dimension]
    trials: Annotated[int, Field(ge=1, le=MAX_TRIALS)]
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)]
    seed: int

    @field_validator("robot_folder")
    @classmethod
    def _stays_inside(cls, folder: str | None) -> str | None:
        """A sweep may have been downloaded, and naming it allows only its own code to run."""
        if folder and (Path(folder).is_absolute() or ".." in Path(folder).parts):
            raise ValueError("must be inside the sweep's folder")
        return folder


class Trial(Record):
    point: dict[str, Any]
    """Where it is in the search or, if nothing varies, its seed."""
    scores: list[float]
    """Each seed's best evaluation. If it was stopped early, the last seed's so far."""
    complete: bool
    failure: str | None = None
    seconds: float

    @property
    def score(self) -> float | None:
        return statistics.fmean(self.scores) if self.scores and not self.failure else None


def read_sent_files(sweep_folder: Path) -> dict[str, bytes]:
    """The content of each file that the workers need, by its path within `SENT`."""
    sent = sweep_folder / SENT
    files = (each for each in sent.rglob("*") if each.is_file())
    return {file.relative_to(sent).as_posix(): file.read_bytes() for file in files}


class Journal:
    def __init__(self, folder: Path) -> None:
        if not (path := folder / _PLAN).is_file():
            raise InputError(f"{folder} is not a sweep; name one that `sim2wire sweep` made.")
        check_format(data := read_json(path), FORMAT, str(path))
        self.folder, self.plan = folder, validate(Plan, data, str(path))
        self.trials = [
            validate(Trial, read_json(each), str(each))
            for each in sorted((folder / "trials").glob("[0-9]*.json"))
        ]

    @classmethod
    def start(cls, folder: Path, plan: Plan) -> "Journal":
        (folder / "trials").mkdir(exist_ok=True)
        write_atomically(folder / _PLAN, plan.model_dump_json(indent=2).encode() + b"\n")
        return cls(folder)

    @staticmethod
    def is_in(folder: Path) -> bool:
        return (folder / _PLAN).is_file()

    def add(self, trial: Trial) -> None:
        numbers = (int(each.stem) for each in (self.folder / "trials").glob("[0-9]*.json"))
        path = self.folder / "trials" / f"{max(numbers, default=0) + 1:05}.json"
        write_atomically(path, trial.model_dump_json(indent=2).encode() + b"\n")
        self.trials.append(trial)
