"""What the script's own callbacks come to remember during a fit, as far as it is plain data."""

from typing import Any, Dict, List, Tuple

from ...tensorflow.library import np

_KERAS_SETS = ("model", "params", "validation_data", "chief_worker_only")
_LONGEST = 100_000


class _NotPlain(Exception):
    pass


class CallbackValues:
    """Made before the fit. Only what changes from then on is kept: the rest may follow the batch size."""

    def __init__(self, callbacks: List[Any]) -> None:
        self._callbacks = callbacks
        self._plain, self._other = self._look()

    def begin(self) -> None:
        """A file that a callback opens as the fit begins is opened again after a restart."""
        self._other = self._look()[1]

    def changes(self) -> Tuple[Dict[str, Any], List[str]]:
        """The values that can be kept, and the names of those that cannot."""
        plain, other = self._look()
        kept = {name: value for name, value in plain.items() if self._plain.get(name, _NotPlain) != value}
        return kept, [name.partition(" ")[2] for name, mark in other.items() if self._other.get(name) != mark]

    def restore(self, kept: Dict[str, Any]) -> None:
        for at, callback in enumerate(self._callbacks):
            prefix = f"{at} {type(callback).__name__}."
            for name in [name for name in kept if name.startswith(prefix)]:
                _put(vars(callback), name[len(prefix) :], kept[name])

    def _look(self) -> Tuple[Dict[str, Any], Dict[str, Any]]:
        plain, other = {}, {}
        for at, callback in enumerate(self._callbacks):
            for field, value in vars(callback).items():
                name = f"{at} {type(callback).__name__}.{field}"
                try:
                    if field.lstrip("_") not in _KERAS_SETS:
                        plain[name] = _copy(value)
                except _NotPlain:
                    other[name] = (id(value), len(value) if isinstance(value, (list, dict, set)) else 0)
        return plain, other


def _put(fields: Dict[str, Any], name: str, value: Any) -> None:
    """The script may hold a list that it gave the callback."""
    if isinstance(fields.get(name), list) and isinstance(value, list):
        fields[name][:] = value
    elif isinstance(fields.get(name), dict) and isinstance(value, dict):
        fields[name].update(value)
    else:
        fields[name] = value


def _copy(value: Any) -> Any:
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return value.item()
    if type(value) is list and len(value) <= _LONGEST:
        return [_copy(each) for each in value]
    if type(value) is dict and len(value) <= _LONGEST and all(isinstance(key, str) for key in value):
        return {key: _copy(each) for key, each in value.items()}
    raise _NotPlain
