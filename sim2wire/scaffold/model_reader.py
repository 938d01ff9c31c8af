"""Read MJCF or URDF, with all that it refers to, as one self-contained MuJoCo spec."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.parsers import expat

import mujoco

from sim2wire._util.files import read_bytes
from sim2wire.scaffold.assets import FOLDER, Assets
from sim2wire.spec.errors import InputError, one_line

MAX_BYTES = 32 * 1024**2
_MAX_LIMITED_TRAVEL_RAD = 100
_MESH_SUFFIXES = (".stl", ".obj", ".STL", ".OBJ")
_URDF_COMPILER = {
    "meshdir": FOLDER,
    "strippath": "false",
    "discardvisual": "false",
    "fusestatic": "false",  # A tool's frame is a link on a fixed joint.
    "balanceinertia": "true",
    "boundmass": "1e-4",
    "boundinertia": "1e-9",
}


@dataclass
class SourceModel:
    spec: mujoco.MjSpec
    is_urdf: bool
    anchored: bool = False
    """A URDF that is fixed to a link called `world`."""
    top_speeds: dict[str, float] = field(default_factory=dict)
    """By joint, where a URDF says."""
    advice: list[str] = field(default_factory=list)


def read_model(path: Path, robot_folder: Path) -> SourceModel:
    """Its meshes and textures are copied to the robot's folder."""
    # Without namespaces, which a URDF's <gazebo> often uses and never declares.
    parser, tree = expat.ParserCreate(), ElementTree.TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    try:
        parser.Parse(read_bytes(path, MAX_BYTES), True)
        root = tree.close()
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not valid XML: {one_line(error)}.") from error
    if root.tag not in ("mujoco", "robot"):
        raise InputError(f"{path} is neither MJCF nor URDF, which start with <mujoco> and <robot>.")
    read = _read_urdf if root.tag == "robot" else _read_mjcf
    source = read(root, path.absolute(), Assets(robot_folder))
    source.spec.modelfiledir = f"{robot_folder.absolute()}{os.sep}"
    source.spec.compile()
    # Written out and read back, it has no includes, and all is in radians and quaternions.
    source.spec = mujoco.MjSpec.from_string(source.spec.to_xml())
    source.spec.modelfiledir = f"{robot_folder.absolute()}{os.sep}"
    return source


def _read_mjcf(root: ElementTree.Element, path: Path, assets: Assets) -> SourceModel:
    if path.suffix != ".xml":
        raise InputError(f"MuJoCo reads MJCF only from a file that ends in .xml; rename {path}.")
    spec = mujoco.MjSpec.from_file(str(path))
    files: list[tuple[Any, str]] = [
        *((each, spec.meshdir) for each in (*spec.meshes, *spec.hfields, *spec.skins)),
        *((each, spec.texturedir) for each in spec.textures),
    ]
    for asset, folder in files:
        if asset.file:
            asset.file = assets.add(_asset_path(path, folder, asset.file))
    for texture in spec.textures:
        for index, name in enumerate(texture.cubefiles):
            if name:
                texture.cubefiles[index] = assets.add(_asset_path(path, spec.texturedir, name))
    spec.meshdir = spec.texturedir = FOLDER
    return SourceModel(spec, is_urdf=False)


def _asset_path(model: Path, folder: str, name: str) -> Path:
    """Beside the model or, for one that an attached model names, wherever MuJoCo finds it."""
    relative = Path(PureWindowsPath(name).as_posix())
    if (direct := model.parent / PureWindowsPath(folder).as_posix() / relative).is_file():
        return direct
    found = map(Path, mujoco.mju_getXMLDependencies(str(model)))
    matches = {each for each in found if each.name == relative.name and each.is_file()}
    if len(matches) != 1:
        raise InputError(f"{model} needs {direct}, which is not there.")
    return matches.pop()


def _read_urdf(root: ElementTree.Element, path: Path, assets: Assets) -> SourceModel:
    if any("xacro" in each.tag for each in root.iter()):
        raise InputError(f"{path} is a xacro; expand it first, with: xacro FILE > robot.urdf")
    for joint in root.iterfind("joint[@type='revolute']"):
        limit = next(joint.iterfind("limit"), joint)
        travel = float(limit.get("upper", 0)) - float(limit.get("lower", 0))
        if travel <= 0:
            raise InputError(
                f"{path} gives the joint {joint.get('name')!r} no travel; set its lower and upper "
                "limits, or make it continuous."
            )
        if travel > _MAX_LIMITED_TRAVEL_RAD:
            joint.set("type", "continuous")
            limit.attrib = {x: y for x, y in limit.items() if x not in ("lower", "upper")}
    unreadable = set()
    for link in root.iterfind("link"):
        for part in [*link.iterfind("visual"), *link.iterfind("collision")]:
            part.attrib.pop("name", None)  # Links often share them, which MuJoCo refuses.
            if (mesh := part.find("geometry/mesh")) is None:
                continue
            found = _find_mesh(mesh.get("filename", ""), path)
            options = (found.with_suffix(suffix) for suffix in (found.suffix, *_MESH_SUFFIXES))
            if usable := next(
                (x for x in options if x.suffix in _MESH_SUFFIXES and x.is_file()), None
            ):
                mesh.set("filename", assets.add(usable))
            else:
                unreadable.add(f"{found.name} ({part.tag})")
                link.remove(part)
    settings = root.find("mujoco")
    settings = ElementTree.SubElement(root, "mujoco") if settings is None else settings
    compiler = settings.find("compiler")
    compiler = ElementTree.SubElement(settings, "compiler") if compiler is None else compiler
    compiler.attrib |= _URDF_COMPILER

    source = SourceModel(
        mujoco.MjSpec.from_string(ElementTree.tostring(root, "unicode")), is_urdf=True
    )
    source.anchored = root.find("link[@name='world']") is not None
    for joint in root.iterfind("joint/limit[@velocity]/.."):
        speeds = (float(limit.attrib["velocity"]) for limit in joint.iterfind("limit[@velocity]"))
        source.top_speeds[joint.get("name", "")] = next(speeds)
    if unreadable:
        source.advice.append(
            f"These meshes are left out: {', '.join(sorted(unreadable))}. To have one, save it "
            "beside itself as STL or OBJ, and start again."
        )
    return source


def _find_mesh(address: str, urdf: Path) -> Path:
    text = address.replace("\\", "/")
    places = (each for name in (text, unquote(text)) for each in _candidate_paths(name, urdf))
    if found := next((each for each in places if os.path.isfile(each)), None):  # noqa: PTH113
        return found
    raise InputError(
        f"{urdf} needs the mesh {address!r:.200}, which is not there; keep the URDF in its "
        "package's folder, or put the package on ROS_PACKAGE_PATH."
    )


def _candidate_paths(address: str, urdf: Path) -> Iterator[Path]:
    scheme, _, rest = address.rpartition("://")
    if scheme not in ("package", "model"):
        yield urdf.parent / rest
        return
    package, _, inside = rest.partition("/")
    listed = filter(None, os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep))
    for folder in itertools.chain(urdf.parents, map(Path, listed)):
        yield folder / package / inside
    # A download's folder is seldom named as its package is.
    yield from (folder / inside for folder in urdf.parents[:3])
