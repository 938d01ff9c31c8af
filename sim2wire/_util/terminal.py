"""Text from a file or a device must never control the terminal that it is printed on."""

import re

# Control characters but for the tab, Unicode's line breaks and changes of writing direction, and
# lone surrogates, which stand for raw bytes.
_UNSAFE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(line: str) -> str:
    r"""Spell out each control character, as in `\x1b`. A line break becomes `\n`."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), line)


def escape_controls_in_lines(text: str) -> str:
    """As `escape_controls`, but line breaks stay."""
    return "\n".join(map(escape_controls, text.split("\n")))
