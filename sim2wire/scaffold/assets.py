"""Gather a model's meshes and textures in one folder."""

import re
import shutil
from pathlib import Path

import numpy as np

from sim2wire._util.files import read_bytes
from sim2wire.spec.errors import InputError

FOLDER = "assets"
_MAX_BYTES = 512 * 1024**2
_FACET = np.dtype([("normal", "<f4", 3), ("vertices", "<f4", 9), ("spare", "<u2")])
_STL_HEADER_BYTES = 84


class Assets:
    def __init__(self, robot_folder: Path) -> None:
        self.folder = robot_folder / FOLDER
        self._names: dict[Path, str] = {}

    def add(self, source: Path) -> str:
        """Copy a file, and return its name here, which no other has."""
        source = source.resolve()
        if source not in self._names:
            self.folder.mkdir(exist_ok=True)
            stem, suffix = re.sub(r"[^\w-]", "_", source.stem, flags=re.A), source.suffix.lower()
            while any(Path(each).stem.lower() == stem.lower() for each in self._names.values()):
                stem += "_"
            self._names[source] = stem + suffix
            if suffix == ".stl":
                (self.folder / (stem + suffix)).write_bytes(_binary_stl(source))
            else:
                shutil.copyfile(source, self.folder / (stem + suffix))
        return self._names[source]


def _binary_stl(path: Path) -> bytes:
    """MuJoCo reads no other kind."""
    data = read_bytes(path, _MAX_BYTES)
    if len(data) == _STL_HEADER_BYTES + _FACET.itemsize * int.from_bytes(data[80:84], "little"):
        return data
    try:
        vertices = np.array(re.findall(rb"vertex\s+(\S+)\s+(\S+)\s+(\S+)", data), np.float32)
        facets = np.zeros(len(vertices) // 3, _FACET)
        facets["vertices"] = vertices.reshape(-1, 9)
    except ValueError:
        facets = np.zeros(0, _FACET)
    if not len(facets):
        raise InputError(f"{path} is no STL mesh; if it is a Git LFS pointer, run `git lfs pull`.")
    return bytes(80) + len(facets).to_bytes(4, "little") + facets.tobytes()
