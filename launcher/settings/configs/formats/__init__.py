"""One module a format. Each has `parse(text) -> Node` and `spell(text, old: Scalar) -> str`."""
