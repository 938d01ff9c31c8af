"""Finding a plug-in's class among the installed packages."""

from pathlib import Path

import pytest

from sim2wire._util.registry import Registry
from sim2wire.spec.errors import InputError


@pytest.fixture
def install(tmp_path, monkeypatch):
    """`install(package, target)` adds a package's entry point `thing`, and returns the registry."""
    monkeypatch.syspath_prepend(tmp_path)
    group = f"sim2wire.{tmp_path.name}"

    def install(package, target):
        folder = tmp_path / f"{package}-1.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (folder / "entry_points.txt").write_text(f"[{group}]\nthing = {target}\n")
        return Registry(group, "driver", Path)

    return install


def test_a_class_is_found_by_its_name(install):
    registry = install("one", "pathlib:PosixPath")
    assert (registry.load("thing").__name__, registry.package_of("thing")) == ("PosixPath", "one")
    with pytest.raises(InputError, match="no driver 'Thin'; did you mean 'thing'"):
        registry.load("Thin")


def test_two_packages_with_one_name_are_refused(install):
    install("one", "pathlib:PosixPath")
    with pytest.raises(InputError, match=r"packages (one and two) each provide a driver 'thing'"):
        install("two", "pathlib:PosixPath").load("thing")


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("no_such_module:Thing", r"of the package one can't be loaded \(ModuleNotFoundError"),
        ("pathlib:PurePath", r"must be a subclass of pathlib.*\.Path"),
    ],
)
def test_a_broken_plug_in_is_named(install, target, words):
    with pytest.raises(InputError, match=words):
        install("one", target).load("thing")
