"""The one way in which this code replaces another's function."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Tuple

    Wrap = Callable[[Any], Any]

_INHERITED = object()
_patched: "Dict[Tuple[int, str], _Attribute]" = {}


def patch(owner: "Any", name: str, wrap: "Wrap", by: str) -> None:
    """Sets `owner.name` to `wrap(original)`. Each part, named in `by`, can patch an attribute only once."""
    attribute = _patched.setdefault((id(owner), name), _Attribute(owner, name))
    if not attribute.has(by):
        attribute.add(by, wrap)


def undo(by: str) -> None:
    """Takes off one part's patches, and leaves the others' on."""
    for attribute in _patched.values():
        attribute.remove(by)


class _Attribute:
    def __init__(self, owner: "Any", name: str) -> None:
        self._owner, self._name = owner, name
        self._layers: "List[Tuple[str, Wrap, Any, Any]]" = []  # by, wrap, what lay below, what it gave

    def has(self, by: str) -> bool:
        return any(layer[0] == by for layer in self._layers)

    def add(self, by: str, wrap: "Wrap") -> None:
        below = vars(self._owner).get(self._name, _INHERITED)
        replacement = wrap(getattr(self._owner, self._name, None))
        setattr(self._owner, self._name, replacement)
        self._layers.append((by, wrap, below, replacement))

    def remove(self, by: str) -> None:
        lifted = []
        # What the job has put on top of ours calls ours, and so both must stay.
        while self.has(by) and vars(self._owner).get(self._name) is self._layers[-1][3]:
            name, wrap, below, _ = self._layers.pop()
            lifted.append((name, wrap))
            if below is _INHERITED:
                delattr(self._owner, self._name)
            else:
                setattr(self._owner, self._name, below)
        for name, wrap in reversed(lifted):
            if name != by:
                self.add(name, wrap)
