"""Each private name of another library stands in a `private.py`, and they are few."""

import ast
import re

from tests.private_names.listed import INSIDE, LISTED

# Python's manual has these.
DOCUMENTED = {"_getframe", "_current_frames", "_exit", "_fields", "_replace", "_asdict"}
LOOK_UPS = {"getattr", "hasattr", "setattr", "patch", "around", "intercept", "after_import"}
PRIVATE_MODULE = re.compile(r"(tensorflow\.python|(tf_)?keras\.src|\w+(\.\w+)*\._[a-z]\w*)(\.\w+)*")


def names_used(node):
    if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") not in ("self", "cls"):
        return [node.attr]
    if isinstance(node, ast.Import):
        return [each.name for each in node.names]
    if isinstance(node, ast.ImportFrom) and not node.level:
        return [node.module, *(each.name for each in node.names)]
    if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in LOOK_UPS:
        return [each.value for each in node.args if isinstance(getattr(each, "value", None), str)]
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return [node.value] if is_text and PRIVATE_MODULE.fullmatch(node.value) else []


def names_defined(node):
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    is_set = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    return [node.attr] if is_set and getattr(node.value, "id", "") == "self" else []


def unlisted(source):
    nodes = list(ast.walk(ast.parse(source)))
    known = {part for name in LISTED for part in re.split("[:.]", name)}
    known |= DOCUMENTED | {name for node in nodes for name in names_defined(node)}
    return {
        name
        for node in nodes
        for name in names_used(node)
        if (re.match("_[A-Za-z]", name) and name not in known)
        or (PRIVATE_MODULE.fullmatch(name) and not any(each.startswith(name) for each in LISTED))
    }


def test_there_are_at_most_forty():
    assert all(re.fullmatch(r"[\w.]+:[\w.]+", name) for name in LISTED)
    assert 0 < len(LISTED) <= 40, LISTED


def test_no_other_is_used():
    found = {str(path.relative_to(INSIDE)): unlisted(path.read_text()) for path in INSIDE.rglob("*.py")}
    assert not {path: names for path, names in found.items() if names}


def test_each_way_to_use_one_is_noticed():
    source = "import a._b\nfrom c import _d\ne._f, getattr(e, '_g'), sys.modules['keras.src.h'], self._own"
    assert unlisted(source) == {"a._b", "_d", "_f", "_g", "keras.src.h"}
