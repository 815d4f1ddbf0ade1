"""Text that a spreadsheet cannot run as a formula, and the way back."""

import re

# A spreadsheet set to another delimiter starts a new cell after a semicolon, a tab or a line break.
_CELL_START = r"(?:^|(?<=[;\t\r\n]))"
# Apostrophes before a formula get one more, so that escaping can always be undone.
_FORMULA = r"""(?='*[ "]*[=+\-@＝＋－＠\t\r])"""
_UNESCAPED = re.compile(_CELL_START + _FORMULA)
_ESCAPED = re.compile(_CELL_START + "'" + _FORMULA)


def escape(text: str) -> str:
    return _UNESCAPED.sub("'", text)


def unescape(text: str) -> str:
    return _ESCAPED.sub("", text) if "'" in text else text
