"""Find sensor kinds, drivers and networks by name, among the installed packages' entry points."""

import functools
from collections.abc import Collection
from importlib.metadata import EntryPoint, entry_points
from typing import Generic, TypeVar

from sim2wire.spec.errors import InputError, one_line, suggest

T = TypeVar("T")


class Registry(Generic[T]):
    """The classes that one entry-point group names. Each is imported when it is first asked for.

    The built-in classes are in the same groups, through sim2wire's own pyproject.toml.
    """

    def __init__(self, group: str, noun: str, base: type[T]) -> None:
        """`noun` names one member in messages, such as "driver". Members subclass `base`."""
        self.group = group
        self.noun = noun
        self.base = base
        self._loaded: dict[str, type[T]] = {}

    def names(self) -> list[str]:
        return sorted({each.name for each in _installed(self.group)})

    def load(self, name: str, *, excluded: Collection[str] = ()) -> type[T]:
        """Raises InputError if no package provides `name`, or if its package is broken.

        `excluded` names the members that the caller can't use, which then count as unknown.
        """
        if name in excluded or (name not in self._loaded and name not in self.names()):
            choices = [each for each in self.names() if each not in excluded]
            hint = f"; {suggest(name.lower(), choices)}" if choices else "."
            raise InputError(
                f"There is no {self.noun} {name!r:.60}{hint} "
                "If a plug-in provides it, install that plug-in."
            )
        if name not in self._loaded:
            self._loaded[name] = self._import(self._entry_point(name))
        return self._loaded[name]

    def package_of(self, name: str) -> str:
        """The name of the package that provides `name`, as pip knows it. It must be installed."""
        return _package(self._entry_point(name))

    def _entry_point(self, name: str) -> EntryPoint:
        found = [each for each in _installed(self.group) if each.name == name]
        if len(found) > 1:  # Otherwise the order of installing would decide what drives a motor.
            packages = " and ".join(sorted(map(_package, found)))
            raise InputError(
                f"The packages {packages} each provide a {self.noun} '{name}'. Uninstall one."
            )
        return found[0]

    def _import(self, entry_point: EntryPoint) -> type[T]:
        subject = f"The {self.noun} '{entry_point.name}' of the package {_package(entry_point)}"
        try:
            member = entry_point.load()
        except Exception as error:  # Importing runs the plug-in's code, which may raise anything.
            reason = f"{type(error).__name__}: {one_line(error)}"
            raise InputError(f"{subject} can't be loaded ({reason}).") from error
        if not (isinstance(member, type) and issubclass(member, self.base)):
            base = f"{self.base.__module__}.{self.base.__name__}"
            raise InputError(f"{subject} must be a subclass of {base}.")
        return member


@functools.cache
def _installed(group: str) -> tuple[EntryPoint, ...]:
    return tuple(entry_points(group=group))


def _package(entry_point: EntryPoint) -> str:
    return entry_point.dist.name if entry_point.dist else entry_point.module
