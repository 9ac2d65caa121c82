"""Puts the guard on and off, as a model's passes and an optimiser's steps go by."""

import functools
import threading
import time
import weakref
from typing import Any, Callable, Dict, List, Optional

import torch

from .... import events
from . import card, dispatch, graph, guard, optimisers, recomputing, remedies, risk, saved
from .remedies import offload, recompute
from .tensors import aside, tensors

_WRAPPERS = ("DistributedDataParallel", "DataParallel")  # they talk to other cards, and hold the real model
_SHARDING = {"FullyShardedDataParallel": "FSDP", "FSDPModule": "FSDP", "DeepSpeedEngine": "DeepSpeed"}


class Model:
    def __init__(self, module: Any) -> None:
        self.alive = weakref.ref(module, functools.partial(models.pop, id(module)))
        self.is_wrapper = any(kind.__name__ in _WRAPPERS for kind in type(module).__mro__)
        self.is_model = False  # a loss, or a transform, has no weights
        self.inputs = risk.Inputs()
        self.last: Any = None  # what its latest call was like
        self.training: Optional[bool] = None
        self.was_short = False  # in a pass without gradients


models: Dict[int, Model] = {}
due = 0.0  # when a pass is next looked at, even if it is like the last
stopped = False
on_stop: List[Callable[[], None]] = []
on_quick: List[Callable[[], None]] = []
_speed = risk.Speed()
_optimisers: "weakref.WeakSet[Any]" = weakref.WeakSet()
_room = risk.Room()
_began = time.monotonic()
_steps = 0  # that are still to be guarded
_trainer: Optional[threading.Thread] = None


def stop(why: str, spared: Any = None) -> None:
    """For good. What is on the host still comes back when it is needed."""
    global stopped
    stopped, guard.needed = True, False
    guard.disarm()
    recomputing.end()
    while on_stop:
        on_stop.pop()()
    for remedy in remedies.ALL:
        if remedy is not spared:
            remedy.decline(why)


def meet(module: Any) -> Model:
    model = models[id(module)] = Model(module)
    with events.tolerated("safe-train could not read a PyTorch model"):
        if not stopped and hasattr(module, "_parameters") and _first_weight(module) is not None:
            why = _unsafe(module)
            model.is_model = not (why or model.is_wrapper)
            if why:
                stop(why)
    return model


def _first_weight(module: Any) -> Any:
    return next(torch.nn.Module.parameters(module), None)  # a script may have its own use for the name


def _unsafe(module: Any) -> str:
    kinds = {kind.__name__ for each in module.modules() for kind in type(each).__mro__}
    weights = list(torch.nn.Module.parameters(module))
    devices = {each.device.type for each in weights} - {"cuda", "cpu", "meta"}
    for name in kinds & _SHARDING.keys():
        return f"the job uses {_SHARDING[name]}, which moves tensors by itself"
    if any(type(each).__name__ == "DTensor" for each in weights):
        return "the model is spread over several ranks"
    if any(isinstance(m, torch.nn.DataParallel) and len(m.device_ids) > 1 for m in module.modules()):
        return "DataParallel runs the model in threads of its own"
    if devices:
        return f"the model is on a device of the kind `{devices.pop()}`"
    if not hasattr(torch._C, "_storage_Use_Count"):
        return "this PyTorch was built without CUDA"
    return "" if dispatch.is_free() else "another library has taken the dispatch key that it needs"


def begin(module: Any, model: Model, given: Any) -> None:
    """Puts the guard on or off."""
    global _steps
    with events.tolerated("safe-train could not guard a PyTorch step"):
        if _is_traced() or not _trains_here():
            return
        learning = torch.is_grad_enabled()
        shapes = [each.shape for each in tensors(given) if not each.is_nested]
        is_larger = model.inputs.are_new(shapes, learning)
        is_likely = _every_second(module) or is_larger
        _steps = _steps if guard.left > 0 else 0
        guard.evaluating = not learning
        if learning:
            offload.offer()
            recomputing.offer()
            guard.needed = guard.needed or offload.ordered or recompute.ordered
            # After an evaluation comes a new epoch, in which a script may train more of the model.
            if (is_likely or model.training != module.training) and _may_guard(is_likely):
                _steps = max(_steps, risk.FIRST_STEPS if model.training is None else risk.STEPS)
                guard.arm(risk.PER_STEP)
        if learning or model.training is not None:
            model.training = module.training
        # An evaluation has no saved activations, but an optimiser's state may be in its way.
        in_the_way = not learning and optimisers.known and offload.allowed
        if guard.needed or (
            in_the_way and (model.was_short or offload.ordered or (is_likely and _may_guard()))
        ):
            guard.arm(risk.PER_STEP)
        else:
            _settle()
        if guard.needed and learning:
            recomputing.begin(module, sum(shape.numel() for shape in shapes) or 1)


def end(model: Model, result: Any) -> None:
    if _trainer is not threading.current_thread() or torch._C._current_graph_task_id() != -1:
        return
    recomputing.end()
    if guard.evaluating:
        guard.evaluating, model.was_short = False, bool(model.was_short or optimisers.away)
        _settle()
    elif guard.needed:  # so that making room need not search for it
        with events.tolerated("safe-train could not guard a PyTorch step"), saved.lock, aside():
            graph.adopt(graph.makers(tensors(result)))


def _settle() -> None:
    if _steps or guard.needed or optimisers.away:
        guard.arm(max(guard.left, 1))  # a block such as inference_mode puts back the keys that it found
    else:
        guard.disarm()


def _every_second(module: Any) -> bool:
    """Whether another program has taken memory that the job may need."""
    global due
    if time.monotonic() <= due:
        return False
    due = time.monotonic() + 1
    for remedy in remedies.ALL:
        remedy.tick()
    is_needed = guard.left or any(remedy.ordered or remedy.active for remedy in remedies.ALL)
    if _speed.is_quick(time.process_time()) and not is_needed and torch.is_grad_enabled():
        on_quick[0]()
        return False
    return _room.has_shrunk(card.room(_first_weight(module).device))


def _may_guard(is_likely: bool = True) -> bool:
    return offload.in_place and risk.affordable(guard.count, time.monotonic() - _began, is_likely)


def _is_traced() -> bool:
    """Whether a transform or a mode has the call. It is then no ordinary pass."""
    core = torch._C
    transformed = core._functorch.peek_interpreter_stack() is not None
    return bool(transformed or core._len_torch_dispatch_stack())


def _trains_here() -> bool:
    """One thread is looked after. A model that is called in a backward pass is being computed again."""
    global _trainer
    if torch._C._current_graph_task_id() != -1:
        return False
    if _trainer is None or not _trainer.is_alive():
        _trainer = threading.current_thread()
    return _trainer is threading.current_thread()


def stepping(optimiser: Any, args: Any, kwargs: Any) -> Any:
    global _steps
    _speed.steps += 1
    if not guard.left and not stopped and len(args) == 1 and not kwargs and optimiser in _optimisers:
        return None
    with events.tolerated("safe-train could not guard a PyTorch update"):
        if _trainer is threading.current_thread() and not stopped:
            _steps = max(0, _steps - 1) if guard.left else 0
            if optimiser not in _optimisers and offload.in_place:  # its state is about to be made
                _steps = max(_steps, risk.STEPS - 1)
            if _steps:
                guard.arm(risk.PER_STEP)
            if guard.needed:
                recomputing.stepped(optimiser)
        _optimisers.add(optimiser)
        return optimisers.in_pieces(optimiser, args, kwargs, lambda: guard.left > 0)
    return None
