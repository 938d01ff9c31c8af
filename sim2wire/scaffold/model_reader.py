"""Read an MJCF or URDF model, with the files that it refers to, as one MuJoCo spec."""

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
_MAX_LIMITED_TRAVEL_RAD = 100  # A joint with more travel than this is treated as continuous.
_MESH_SUFFIXES = (".stl", ".obj", ".STL", ".OBJ")
_URDF_COMPILER = {
    "meshdir": FOLDER,
    "strippath": "false",
    "discardvisual": "false",
    "fusestatic": "false",  # Keep links on fixed joints: one may be the tool's frame.
    "balanceinertia": "true",
    "boundmass": "1e-4",
    "boundinertia": "1e-9",
}


@dataclass
class SourceModel:
    """The user's model as a MuJoCo spec, with the facts from its file that the spec lacks."""

    spec: mujoco.MjSpec
    is_urdf: bool
    anchored: bool = False
    """Whether the model is a URDF with a link called `world`, so that its base is fixed."""
    top_speeds: dict[str, float] = field(default_factory=dict)
    """The speed limit of each joint that has one in a URDF, in rad/s or m/s."""
    advice: list[str] = field(default_factory=list)


def read_model(path: Path, robot_folder: Path) -> SourceModel:
    """Read the model at `path`, and copy its meshes and textures into `robot_folder`."""
    # Ignore XML namespaces, because a URDF's <gazebo> often uses them without declaring them.
    parser = expat.ParserCreate()
    tree = ElementTree.TreeBuilder()
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    try:
        parser.Parse(read_bytes(path, MAX_BYTES), True)
        root = tree.close()
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not valid XML: {one_line(error)}.") from error
    if root.tag not in ("mujoco", "robot"):
        raise InputError(
            f"{path} is neither MJCF nor URDF. Its root element must be <mujoco> or <robot>."
        )
    read = _read_urdf if root.tag == "robot" else _read_mjcf
    source = read(root, path.absolute(), Assets(robot_folder))
    source.spec.modelfiledir = f"{robot_folder.absolute()}{os.sep}"
    source.spec.compile()
    # Writing the model out and reading it back inlines its includes, and converts its angles and
    # orientations to radians and quaternions.
    source.spec = mujoco.MjSpec.from_string(source.spec.to_xml())
    source.spec.modelfiledir = f"{robot_folder.absolute()}{os.sep}"
    return source


def _read_mjcf(root: ElementTree.Element, path: Path, assets: Assets) -> SourceModel:
    if path.suffix != ".xml":
        raise InputError(
            f"MuJoCo reads MJCF only from a file whose name ends in .xml. Rename {path}."
        )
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
    """Find an asset's file: relative to the model, or else among the model's dependencies."""
    relative = Path(PureWindowsPath(name).as_posix())
    if (direct := model.parent / PureWindowsPath(folder).as_posix() / relative).is_file():
        return direct
    found = map(Path, mujoco.mju_getXMLDependencies(str(model)))
    matches = {each for each in found if each.name == relative.name and each.is_file()}
    if len(matches) != 1:
        raise InputError(f"{model} needs {direct}, which is missing.")
    return matches.pop()


def _read_urdf(root: ElementTree.Element, path: Path, assets: Assets) -> SourceModel:
    if any("xacro" in each.tag for each in root.iter()):
        raise InputError(f"{path} is a xacro file. Expand it first, with: xacro FILE > robot.urdf")
    for joint in root.iterfind("joint[@type='revolute']"):
        limit = next(joint.iterfind("limit"), joint)
        travel = float(limit.get("upper", 0)) - float(limit.get("lower", 0))
        if travel <= 0:
            raise InputError(
                f"{path} gives the joint {joint.get('name')!r} no travel. Set its lower and upper "
                "limits, or make it continuous."
            )
        if travel > _MAX_LIMITED_TRAVEL_RAD:
            joint.set("type", "continuous")
            limit.attrib = {x: y for x, y in limit.items() if x not in ("lower", "upper")}
    unreadable = set()
    for link in root.iterfind("link"):
        for part in [*link.iterfind("visual"), *link.iterfind("collision")]:
            part.attrib.pop("name", None)  # Links often reuse a name, which MuJoCo refuses.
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
            "These meshes are left out, because they are not STL or OBJ: "
            f"{', '.join(sorted(unreadable))}. To include one, save it as STL or OBJ with the "
            "same name in the same folder, and run `sim2wire new` again."
        )
    return source


def _find_mesh(address: str, urdf: Path) -> Path:
    text = address.replace("\\", "/")
    places = (each for name in (text, unquote(text)) for each in _candidate_paths(name, urdf))
    if found := next((each for each in places if os.path.isfile(each)), None):  # noqa: PTH113
        return found
    raise InputError(
        f"{urdf} needs the mesh {address!r:.200}, which is missing. Keep the URDF in its "
        "package's folder, or put the package on ROS_PACKAGE_PATH."
    )


def _candidate_paths(address: str, urdf: Path) -> Iterator[Path]:
    """Yield the paths where the mesh at a URDF `address`, such as package://..., may be."""
    scheme, _, rest = address.rpartition("://")
    if scheme not in ("package", "model"):
        yield urdf.parent / rest
        return
    package, _, inside = rest.partition("/")
    listed = filter(None, os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep))
    for folder in itertools.chain(urdf.parents, map(Path, listed)):
        yield folder / package / inside
    # A downloaded package's folder often has another name, such as PACKAGE-main.
    yield from (folder / inside for folder in urdf.parents[:3])
