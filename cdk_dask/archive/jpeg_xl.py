"""The size of a JPEG XL picture, from its header. The plugin decodes all of a file just to open it."""

from typing import IO

_CODESTREAM, _CONTAINER = b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n"
STARTS = (_CODESTREAM, _CONTAINER)
_RATIOS = ((1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))


def claimed_size(file: IO[bytes]) -> tuple[int, int]:
    """Width and height, before any turning. A damaged header is a `ValueError`."""
    file.seek(0)
    if file.read(2) != _CODESTREAM:
        file.seek(_codestream_at(file) + 2)
    bits = int.from_bytes(file.read(10), "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 2**count)
        return int(value)

    is_small = take(1)

    def side() -> int:
        return 8 * (take(5) + 1) if is_small else take((9, 13, 18, 30)[take(2)]) + 1

    height = side()
    if ratio := take(3):
        return height * _RATIOS[ratio - 1][0] // _RATIOS[ratio - 1][1], height
    return side(), height


def _codestream_at(file: IO[bytes]) -> int:
    start = 0
    while True:
        file.seek(start)
        head = file.read(16)
        size, kind, header = int.from_bytes(head[:4]), head[4:8], 8
        if size == 1:
            size, header = int.from_bytes(head[8:]), 16
        if kind in (b"jxlc", b"jxlp"):
            return start + header + 4 * (kind == b"jxlp")  # A part starts with its number.
        if size < header:
            raise ValueError("it has no JPEG XL codestream")
        start += size
