"""Reads a session's graph."""

import re
from typing import Any, List, Set

_GRADIENTS = re.compile(r"(^|/)gradients(_\d+)?/")


def needed(wanted: List[Any], most: int) -> Set[Any]:
    """The operations that these tensors or operations depend on, up to so many."""
    found: Set[Any] = set()
    waiting = [getattr(each, "op", each) for each in wanted]
    while waiting and len(found) < most:
        operation = waiting.pop()
        if operation not in found:
            found.add(operation)
            waiting += [tensor.op for tensor in operation.inputs] + list(operation.control_inputs)
    return found


def is_gradient(operation: Any) -> bool:
    return bool(_GRADIENTS.search(operation.name))
