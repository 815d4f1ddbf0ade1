"""JPEG as cameras and phones really write it: very large, or without the marker that should end it."""

import io
import re

from PIL import JpegImagePlugin

START, END = b"\xff\xd8\xff", b"\xff\xd9"

# A scan's header ends with its first and last coefficient, and the bits that are left for later scans.
_SCAN = re.compile(
    rb"\xff\xda\0(?:\x08(\x01)..|\x0a(\x02).{4}|\x0c(\x03).{6}|\x0e(\x04).{8})(.)(.)(.)", re.DOTALL
)


class Jpeg(JpegImagePlugin.JpegImageFile):
    """Made directly, which avoids the limit of `Image.open` without changing it for the whole process."""

    _ended = False

    def load_read(self, read_bytes: int) -> bytes:
        """At the end of the file, supply what lets a whole picture finish, but not one that is cut short."""
        if (data := super().load_read(read_bytes)) or self._ended:
            return data
        self._ended = True
        if self.info.get("progressive"):
            return END if self._has_every_scan() else b""
        # The decoder looks this far ahead. Given the marker, it would fill any gap with grey.
        return bytes(8)

    def _has_every_scan(self) -> bool:
        assert self.fp is not None
        self.fp.seek(0)
        type(self)(self.fp)  # This steps over the header, which may hold a thumbnail with scans of its own.
        self.fp.seek(-16, io.SEEK_CUR)
        scans = (b"".join(groups) for groups in _SCAN.findall(self.fp.read()))
        finished = sum(colours * (last - first + 1) for colours, first, last, bits in scans if bits % 16 == 0)
        return finished >= 64 * self.layers
