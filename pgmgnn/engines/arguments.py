"""Checking the numbers that users give, so that a wrong one gets a message with its name."""

import math
import numbers


def whole_number(value: object, name: str, least: int) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def real_number(value: object, name: str, interval: str, unit: str = "") -> float:
    """`interval` is written as in "[0, 1)", where a square bracket includes its end."""
    low, high = map(float, interval[1:-1].split(","))
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    number = float(value) if is_real else math.nan  # type: ignore[arg-type]
    is_above = number >= low if interval[0] == "[" else number > low
    is_below = number <= high if interval[-1] == "]" else number < high
    if not (is_above and is_below):
        lower = f"{'at least' if interval[0] == '[' else 'above'} {low:g}"
        upper = f" and {'at most' if interval[-1] == ']' else 'below'} {high:g}"
        bounds = lower + upper * math.isfinite(high)
        raise ValueError(f"{name} must be a number{unit} {bounds}, not {value!r}")
    return number
