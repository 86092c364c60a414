"""A fast parser for tidy rows of numbers, which is what OSDaR23's clouds and most text surveys are."""

import numpy as np
from numba import njit

_POWERS = np.array([float(10**exponent) for exponent in range(23)])  # The ones that float64 holds exactly.
_SPACE, _TAB, _RETURN, _NEWLINE, _PLUS, _MINUS, _POINT, _ZERO, _E = b" \t\r\n+-.0e"
_NAN = tuple(b"nan")


def parse_rows(
    text: np.ndarray, width: int, delimiter: str | None, limit: int
) -> tuple[np.ndarray, int] | None:
    """Up to `limit` rows (N, width) of float64 from bytes, and where they end. None if anything is untidy."""
    table = np.empty((min(limit, len(text) // (2 * width) + 1, _count_lines(text)), width))
    rows, end = _parse(text, table, ord(delimiter or " "))
    return None if rows < 0 else (table[:rows], end)


@njit(cache=True, nogil=True)
def _count_lines(text: np.ndarray) -> int:
    lines = 1
    for at in range(len(text)):
        lines += text[at] == _NEWLINE
    return lines


@njit(cache=True, nogil=True)
def _parse(text: np.ndarray, table: np.ndarray, delimiter: int) -> tuple[int, int]:
    at, row, column, size, split = 0, 0, 0, len(text), True
    while at < size and row < len(table):
        byte = text[np.uintp(at)]
        if byte == _NEWLINE:
            if 0 < column < table.shape[1]:
                return -1, at
            at, row, column, split = at + 1, row + (column > 0), 0, True
        elif byte == delimiter:
            if split and delimiter != _SPACE:  # An empty cell.
                return -1, at
            at, split = at + 1, True
        elif byte in (_SPACE, _TAB, _RETURN):
            at, split = at + 1, split or delimiter == _SPACE
        else:
            value, end = _number(text, at)
            if end == at or not split or column == table.shape[1]:
                return -1, at
            table[row, column] = value
            at, column, split = end, column + 1, False
    return (-1 if 0 < column < table.shape[1] else row + (column > 0)), at


@njit(cache=True, inline="always")
def _number(text: np.ndarray, start: int) -> tuple[float, int]:
    """The value and its end, which is `start` if there is none."""
    size, negative = len(text), text[np.uintp(start)] == _MINUS
    first = at = start + (negative or text[np.uintp(start)] == _PLUS)
    digits, exponent, fraction = np.uint64(0), 0, 0
    while at < size:
        digit = np.uint64(text[np.uintp(at)]) - np.uint64(_ZERO)
        if digit < np.uint64(10):
            if digits < np.uint64(10**18):
                digits, exponent = digits * np.uint64(10) + digit, exponent - fraction
            else:
                exponent += 1 - fraction
        elif text[np.uintp(at)] == _POINT and not fraction:
            fraction = 1
        else:
            break
        at += 1
    if at == first + fraction:
        is_nan = (
            at == first and at + 3 <= size and (text[at] | 32, text[at + 1] | 32, text[at + 2] | 32) == _NAN
        )
        return np.nan, at + 3 if is_nan else start
    if at + 2 < size and text[np.uintp(at)] | 32 == _E:
        sign, power = -1 if text[at + 1] == _MINUS else 1, 0
        first = at = at + 1 + (text[at + 1] == _MINUS or text[at + 1] == _PLUS)
        while at < min(size, first + 3) and _ZERO <= text[at] <= _ZERO + 9:
            at, power = at + 1, power * 10 + text[at] - _ZERO
        if at == first or power > 250:
            return np.nan, start
        exponent += sign * power
    value = _scaled(digits, exponent)
    return -value if negative else value, at


@njit(cache=True, inline="always")
def _scaled(digits: np.uint64, exponent: int) -> float:
    """digits x 10^exponent, rounded as `float` rounds it for up to 22 decimals."""
    high = float(digits)
    if not -len(_POWERS) < exponent <= 0:
        return high * 10.0 ** float(exponent)
    power = _POWERS[-exponent]
    quotient = high / power
    if digits < np.uint64(2**53):
        return quotient
    # The digits do not fit a float64, so add back what the conversion and the division lost (Dekker, 1971).
    (a, b), (c, d), product = _halves(quotient), _halves(power), quotient * power
    lost = ((a * c - product) + a * d + b * c) + b * d
    return quotient + ((high - product) - lost + float(np.int64(digits - np.uint64(high)))) / power


@njit(cache=True, inline="always")
def _halves(value: float) -> tuple[float, float]:
    spread = value * (2.0**27 + 1)
    top = spread - (spread - value)
    return top, value - top
