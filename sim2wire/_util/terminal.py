"""Escape text from a file or a device, so that printing it can't control the terminal."""

import re

# This matches every control character except the tab. It also matches Unicode's line separators,
# its overrides of the writing direction, and lone surrogates (which stand for undecodable bytes).
_UNSAFE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(line: str) -> str:
    r"""Replace each control character with an escape such as `\x1b`. A line break becomes `\n`."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), line)


def escape_controls_in_lines(text: str) -> str:
    """Escape the control characters in `text`, but keep its line breaks."""
    return "\n".join(map(escape_controls, text.split("\n")))
