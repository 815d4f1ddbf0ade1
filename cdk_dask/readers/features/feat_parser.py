"""The compiled parser of ImageCLEF's rows: `count dimension value dimension value ...`."""

import numpy as np

from cdk_dask.kernels.jit import borrowing

OK, NOT_A_NUMBER, WRONG_COUNT, OUT_OF_RANGE, REPEATED = range(5)
_NEWLINE, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _E = b"\n +-.0e"
_EXACT_DIGITS = 18  # an int64 holds this many
_POWERS = 10.0 ** np.arange(309)


@borrowing
def parse_rows(text: np.ndarray, at: int, out: np.ndarray, row: int) -> tuple[int, int, int]:
    """Fill the zeroed `out` from `row` on, with the lines from `text[at]` on, until either runs out.

    `text` must end in a newline: that is what stops every scan. Returns the next position, the next row and
    OK; or the position of a fault, its row and its kind.
    """
    while at < len(text) and row < len(out):
        at = _skip_blanks(text, at)
        if _byte(text, at) == _NEWLINE:
            at += 1
            continue
        count, end = _digits(text, at, 0)
        if _byte(text, end) > _SPACE or end - at > _EXACT_DIGITS:
            return at, row, NOT_A_NUMBER
        at = _skip_blanks(text, end)
        while _byte(text, at) != _NEWLINE:
            column, end = _digits(text, at, 0)
            if _byte(text, end) > _SPACE or end == at or end - at > _EXACT_DIGITS or column >= out.shape[1]:
                return at, row, OUT_OF_RANGE
            if out[row, np.uint64(column)] != 0:
                return at, row, REPEATED
            at = _skip_blanks(text, end)
            if _byte(text, at) == _NEWLINE:
                return at, row, WRONG_COUNT
            value, end = _number(text, at)
            if end == at or _byte(text, end) > _SPACE:
                return at, row, NOT_A_NUMBER
            out[row, np.uint64(column)] = value
            count -= 1
            at = _skip_blanks(text, end)
        if count != 0:
            return at, row, WRONG_COUNT
        at += 1
        row += 1
    return at, row, OK


@borrowing
def _byte(text: np.ndarray, at: int) -> int:
    # An unsigned index spares the check for a negative one.
    return np.int64(text[np.uint64(at)])  # type: ignore[return-value]


@borrowing
def _skip_blanks(text: np.ndarray, at: int) -> int:
    while _byte(text, at) <= _SPACE and _byte(text, at) != _NEWLINE:
        at += 1
    return at


@borrowing
def _digits(text: np.ndarray, at: int, value: int) -> tuple[int, int]:
    """`value` with the digits from `at` on appended, and where they end."""
    while np.uint64(_byte(text, at) - _ZERO) <= np.uint64(9):
        value = value * 10 + _byte(text, at) - _ZERO
        at += 1
    return value, at


@borrowing
def _number(text: np.ndarray, start: int) -> tuple[float, int]:
    """A decimal number and where it ends, which is `start` if there is none."""
    negative = _byte(text, start) == _MINUS
    first = start + (1 if negative or _byte(text, start) == _PLUS else 0)
    whole, at = _digits(text, first, 0)
    digits, exponent = at - first, 0
    if _byte(text, at) == _POINT:
        whole, end = _digits(text, at + 1, whole)
        digits, exponent, at = end - first - 1, at + 1 - end, end
    if digits == 0:
        return 0.0, start
    value = float(whole)
    if digits > _EXACT_DIGITS:
        value = 0.0
        for place in range(first, at):
            if _byte(text, place) != _POINT:
                value = value * 10 + float(_byte(text, place) - _ZERO)
    if _byte(text, at) | 32 == _E:
        sign = _byte(text, at + 1)
        first = at + (2 if sign == _MINUS or sign == _PLUS else 1)  # noqa: SIM109
        power, at = _digits(text, first, 0)
        if not 0 < at - first <= 4:
            return 0.0, start
        exponent += -power if sign == _MINUS else power
    if exponent < 0:
        value /= _POWERS[min(-exponent, 308)]
    elif exponent > 0:
        value *= _POWERS[min(exponent, 308)]
    return (-value if negative else value), at
