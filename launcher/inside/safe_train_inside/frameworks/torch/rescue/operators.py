"""What running one of PyTorch's operators a second time needs."""

from typing import Any, Dict, List, NamedTuple, Sequence

import torch

from . import card
from .tensors import address, is_plain, tensors

_STATISTICS = ("running_mean", "running_var")  # written by operators whose schema does not say so
_OVERWRITING = ("copy_", "fill_", "zero_", "resize_", "resize_as_")
# On a card these add up in an order that varies, or keep a state of their own.
_UNREPEATABLE = ("rnn", "lstm", "index_add", "index_put", "index_reduce", "scatter", "put", "cumsum", "ctc")


class Dice(NamedTuple):
    generator: Any
    state: Any

    def rewind(self) -> None:
        self.generator.set_state(self.state)


class Operator:
    def __init__(self, name: str) -> None:
        self.name, _, overload = name[len("aten::") :].partition(".")
        known = getattr(getattr(torch.ops.aten, self.name), overload or "default")
        self._op = known._op
        self._places = {each.name: place for place, each in enumerate(known._schema.arguments)}
        written = [each for each in known._schema.arguments if each.alias_info and each.alias_info.is_write]
        self.random = torch.Tag.nondeterministic_seeded in known.tags
        self.statistics = [each for each in _STATISTICS if each in self._places and "backward" not in name]
        self.outputs = [each.name for each in written if each.kwarg_only]  # out=
        self.updated = [e.name for e in written if not e.kwarg_only and e.name not in _STATISTICS]
        self.writes = self.outputs + self.updated + self.statistics
        self.updates_many = any(str(each.type).startswith("List") for each in written)
        # These have all the memory that they need before they write, or do not read what they write.
        self._single_pass = (
            self.name in _OVERWRITING
            or (self.random and len(self.updated) == 1 and "rrelu" not in self.name)
            or torch.Tag.pointwise in known.tags
        )
        self.repeatable = not (
            self.outputs or torch.Tag.inplace_view in known.tags or any(p in name for p in _UNREPEATABLE)
        )

    def run(self, args: Sequence[Any], kwargs: Dict[str, Any]) -> Any:
        return self._op(*args, **kwargs)

    def arguments(self, names: Sequence[str], args: Sequence[Any], kwargs: Dict[str, Any]) -> List[Any]:
        places = self._places
        return tensors([args[places[n]] if places[n] < len(args) else kwargs.get(n) for n in names])

    def at_risk(self, args: Sequence[Any], kwargs: Dict[str, Any]) -> List[Any]:
        """The tensors that it may have half changed when it fails, and would read again."""
        if self._single_pass:
            return []
        found = self.arguments(self.updated + self.statistics, args, kwargs)
        if self.outputs:
            read = {address(tensor) for tensor in tensors(args) if is_plain(tensor)}
            outputs = self.arguments(self.outputs, args, kwargs)
            found += [tensor for tensor in outputs if not is_plain(tensor) or address(tensor) in read]
        return found

    def dice(self, args: Sequence[Any], kwargs: Dict[str, Any]) -> Dice:
        given = [each for each in (*args, *kwargs.values()) if isinstance(each, torch.Generator)]
        devices = [kwargs.get("device"), *(tensor.device for tensor in tensors(args)), torch.device("cpu")]
        generator = given[0] if given else card.generator(next(each for each in devices if each is not None))
        return Dice(generator, generator.get_state())
