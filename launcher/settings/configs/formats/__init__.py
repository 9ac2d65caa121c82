"""One module a format. Each has `parse(text) -> Node` and `spell(text, old: Scalar) -> str`.

`spell` gives what to write in place of `old`, quotes and all.
"""
