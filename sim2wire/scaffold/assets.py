"""Copy a model's meshes and textures into one folder."""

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
    """The assets folder of a new robot. Each file is copied into it once, under a unique name."""

    def __init__(self, robot_folder: Path) -> None:
        self.folder = robot_folder / FOLDER
        self._names: dict[Path, str] = {}

    def add(self, source: Path) -> str:
        """Copy `source` into the folder, and return its file name there."""
        source = source.resolve()
        if source not in self._names:
            self.folder.mkdir(exist_ok=True)
            stem = re.sub(r"[^\w-]", "_", source.stem, flags=re.A)
            suffix = source.suffix.lower()
            while any(Path(each).stem.lower() == stem.lower() for each in self._names.values()):
                stem += "_"
            self._names[source] = stem + suffix
            if suffix == ".stl":
                (self.folder / (stem + suffix)).write_bytes(_binary_stl(source))
            else:
                shutil.copyfile(source, self.folder / (stem + suffix))
        return self._names[source]


def _binary_stl(path: Path) -> bytes:
    """Return an STL file as binary STL. MuJoCo can't read ASCII STL, so that is converted."""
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
        raise InputError(
            f"{path} is not an STL mesh. If it is a Git LFS pointer, run `git lfs pull`."
        )
    return bytes(80) + len(facets).to_bytes(4, "little") + facets.tobytes()
