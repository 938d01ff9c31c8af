"""Parse whole numbers written like 300000, 300_000, 300,000, 3e5, 300k or 0.3M."""

import re
from fractions import Fraction

from sim2wire.spec.errors import InputError

_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9}
# The digits are limited, so that text such as 1e999999999 can't start a very long computation.
_COUNT = re.compile(r"([+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:e[+-]?\d{1,2})?) ?([kmbg]?)")
_THOUSANDS_COMMAS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")


def parse_count(text: str) -> int:
    """Parse a whole number. The caller must check its range."""
    plain = text.strip().lower().replace("_", "")
    if _THOUSANDS_COMMAS.fullmatch(plain):
        plain = plain.replace(",", "")
    if match := _COUNT.fullmatch(plain):
        value = Fraction(match[1]) * _MULTIPLIERS[match[2]]
        if value.denominator == 1:
            return value.numerator
    raise InputError(f"{text!r:.60} is not a whole number. Write one such as 50000, 1e6 or 2M.")
