"""Make altered copies of policy files and logs, to test how unexpected contents are handled."""

import json
from pathlib import Path

import onnx
from helpers import VERSION_1
from mcap.writer import Writer


def altered_policy(path, change, source=VERSION_1 / "furuta.onnx"):
    """Copy a policy file, with its metadata edited in place by `change(metadata)`.

    The copy is marked as format 1, which has no checksum.
    """
    model = onnx.load(source)
    metadata = json.loads(model.metadata_props[0].value) | {"format": 1}
    change(metadata)
    onnx.helper.set_model_props(model, {"sim2wire": json.dumps(metadata)})
    onnx.save(model, path)
    return Path(path)


def write_log(path, header, ticks, ending):
    """Write a log with this header, these ticks and this stop message, and return its path."""
    with Path(path).open("wb") as file:
        (writer := Writer(file)).start()
        writer.add_metadata("sim2wire", {"header": json.dumps(header)})
        for topic, messages in (("/tick", ticks), ("/stop", [ending])):
            channel = writer.register_channel(topic, "json", 0)
            for message in messages:
                writer.add_message(channel, 0, json.dumps(message).encode(), 0)
        writer.finish()
    return Path(path)
