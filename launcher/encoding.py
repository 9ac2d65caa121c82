"""Text files as editors and shells save them."""

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "iso8859-1")


def encoding_of(data: bytes) -> str:
    import chardet  # slow to load, and a job with no ladder or config of its own never needs it

    found = chardet.detect(data, include_encodings=_ENCODINGS, compat_names=False, max_bytes=len(data) + 1)
    return found["encoding"] or "utf-8"  # None means control characters, which each parser reports by line


def decode(data: bytes) -> tuple[str, str]:
    """The text and its encoding. Raises UnicodeDecodeError for a damaged file."""
    encoding = encoding_of(data)
    return data.decode(encoding), encoding


def unmarked(text: str) -> str:
    """Without a byte order mark, which an editor may have doubled or saved again as Windows-1252."""
    return text.lstrip("\ufeff").removeprefix("ï»¿")
