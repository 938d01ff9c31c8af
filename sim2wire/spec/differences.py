"""How two descriptions of a robot differ, and how much each difference matters."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

Scope = Literal["interface", "controller", "deployment"]
"""What a key of robot.toml affects.

`interface`: which robot this is, and what its readings, setpoints and commands mean.
`controller`: the policy's graph or its training, on the same robot.
`deployment`: only how a run connects, starts and stops. The policy is the same for any value.
"""

KeyPatterns = Mapping[Scope, Iterable[Sequence[str]]]
"""For each scope, the paths of its keys. `*` stands for any one name."""

_MAX_SHOWN = 6


class Difference(NamedTuple):
    """One key whose value differs between two descriptions of a robot."""

    path: tuple[str, ...]
    """The key in robot.toml, such as `("sensors", "arm", "range")`."""
    ours: Any
    theirs: Any
    """Either value is None where the key is unset or missing."""
    scope: Scope = "interface"

    @property
    def key(self) -> str:
        return ".".join(self.path)


def scope_of(path: Sequence[str], patterns: KeyPatterns) -> Scope:
    """Return the scope of the key at `path`.

    A key that matches no pattern counts as `interface`, which is the strictest scope.
    """
    for scope, paths in patterns.items():
        if any(_matches(path, pattern) for pattern in paths):
            return scope
    return "interface"


def _matches(path: Sequence[str], pattern: Sequence[str]) -> bool:
    return len(path) == len(pattern) and all(map(fnmatchcase, path, pattern))


def find_differences(ours: Any, theirs: Any, path: tuple[str, ...] = ()) -> Iterator[Difference]:
    """Yield each value that differs between two nested tables. The order of keys is ignored."""
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        for key in {**ours, **theirs}:
            yield from find_differences(ours.get(key), theirs.get(key), (*path, key))
    elif ours != theirs:
        yield Difference(path, ours, theirs)


def describe_differences(differences: Sequence[Difference], ours: str, theirs: str) -> str:
    """Describe the differences in words.

    `ours` and `theirs` are phrases that name the two sides, such as "in the policy".
    """
    return join_first_few([_describe(each, ours, theirs) for each in differences])


def join_first_few(items: Sequence[str]) -> str:
    """Join the first few items with semicolons, and say how many were left out."""
    shown = "; ".join(items[:_MAX_SHOWN])
    more = len(items) - _MAX_SHOWN
    return f"{shown}; and {more} more" if more > 0 else shown


def _describe(difference: Difference, ours: str, theirs: str) -> str:
    if isinstance(difference.ours, Mapping) and difference.theirs is None:
        return f"there is no {difference.key} {theirs}"
    if isinstance(difference.theirs, Mapping) and difference.ours is None:
        return f"there is no {difference.key} {ours}"
    return (
        f"{difference.key} is {_format_value(difference.theirs)} {theirs} "
        f"and {_format_value(difference.ours)} {ours}"
    )


def _format_value(value: Any) -> str:
    if value is None:
        return "unset"
    return value if isinstance(value, str) else json.dumps(value)
