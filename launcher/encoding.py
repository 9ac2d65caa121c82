"""Text files as editors save them."""

import codecs

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
]


def decode(data: bytes) -> tuple[str, str]:
    """The text, with any byte order mark still on it, and the encoding that gives the bytes back.

    Raises UnicodeDecodeError only for damaged UTF-16 or UTF-32.
    """
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and data[:2].count(0) == 1:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    if encoding != "utf-8":
        return data.decode(encoding), encoding
    if data.startswith(codecs.BOM_UTF8):
        try:
            return data.decode("utf-8"), "utf-8"
        except UnicodeDecodeError:
            return decode(data[len(codecs.BOM_UTF8) :])
    for encoding in ("utf-8", "cp1252"):
        try:
            return data.decode(encoding), encoding
        except UnicodeDecodeError:
            continue
    return data.decode("latin-1"), "latin-1"
