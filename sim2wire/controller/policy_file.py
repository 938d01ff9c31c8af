"""Write policy files. `export` creates them, and `stress` updates their metadata."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import onnx

from sim2wire._util.files import write_atomically
from sim2wire.runtime.policy import read_policy_file
from sim2wire.spec.errors import Sim2WireError
from sim2wire.spec.policy_file.checksum import CHECKSUM_KEY, add_checksum
from sim2wire.spec.policy_file.metadata import FORMAT, METADATA_KEY, Metadata


def serialise_policy(model: onnx.ModelProto, metadata: Metadata) -> bytes:
    """Return the bytes of a policy file in the current format, with its checksum.

    This also stores `metadata` in `model`, in place.
    """
    entries = {each.key: each.value for each in model.metadata_props if each.key != CHECKSUM_KEY}
    entries[METADATA_KEY] = metadata.model_copy(update={"format": FORMAT}).model_dump_json()
    onnx.helper.set_model_props(model, entries)
    return add_checksum(model.SerializeToString())


def write_policy_file(path: Path, content: bytes, *, made_from: bytes | None = None) -> None:
    """Write `content` to `path`. A different file that is already there is kept as a backup.

    To update an existing file, pass the bytes that you read from it as `made_from`. If the file has
    changed since then, this raises an error and writes nothing, so that it doesn't undo another
    command's work.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with _one_writer_in(Path(os.path.realpath(path)).parent):
        if made_from is not None and read_policy_file(path) != made_from:
            raise Sim2WireError(
                f"Another command replaced {path} in the meantime, so nothing was written. "
                "Run this command again for the new file."
            )
        write_atomically(path, content, keep_previous=True)


@contextmanager
def _one_writer_in(folder: Path) -> Iterator[None]:
    """Hold an exclusive lock on `folder`, if the system supports it.

    Locking the folder itself leaves no lock file among the user's files.
    """
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # Some network file systems have no locks.
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
