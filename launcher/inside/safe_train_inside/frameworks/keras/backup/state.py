"""What a fit needs in order to go on: weights, optimizer, history, and what Keras's callbacks remember."""

import contextlib
import os
from typing import Any, Dict, Iterator, List, Optional, Tuple

from .... import events
from ...tensorflow.library import np, tf
from ...tensorflow.stage import innermost
from ..library import Keras
from .store import Backup

_WATCHERS = {"EarlyStopping", "ReduceLROnPlateau", "ModelCheckpoint"}
_MEMORY = ("best", "best_epoch", "wait", "stopped_epoch", "cooldown_counter", "min_delta")


def size(keras: Keras, model: Any) -> int:
    """In bytes, as float32."""
    variables = [*_model_variables(keras, model), *_optimizer_variables(keras, model.optimizer)]
    return sum(4 * int(np.prod(shape)) for shape in _shapes(variables))


def capture(keras: Keras, model: Any, callbacks: List[Any], history: Any) -> Backup:
    slots = _optimizer_variables(keras, model.optimizer)
    arrays = {"model": _read(keras, _model_variables(keras, model)), "optimizer": _read(keras, slots)}
    memories = {}
    for key, callback in _watchers(callbacks):
        memory = {name: getattr(callback, name, None) for name in _MEMORY}
        memories[key] = {name: _storable(each).item() for name, each in memory.items() if each is not None}
        if getattr(callback, "monitor_op", None) and "best" in memories[key]:
            memories[key]["rising"] = bool(callback.monitor_op(1e30, 0.0))
        memories[key]["file"] = _checkpoint(callback)
        arrays[key] = [_storable(each) for each in getattr(callback, "best_weights", None) or ()]
    facts = {
        "next_epoch": int(history.epoch[-1]) + 1,
        "stopped": bool(getattr(model, "stop_training", False)),
        "epochs": list(map(int, history.epoch)),
        "history": {name: list(map(_logged, values)) for name, values in history.history.items()},
        "optimizer": _names(slots),
        "callbacks": memories,
    }
    return Backup(facts, arrays)


def restore(keras: Keras, model: Any, arguments: Dict[str, Any], backup: Backup) -> None:
    """If the backup does not suit the model, it raises before it has changed a weight."""
    weights, saved = backup.arrays["model"], backup.arrays["optimizer"]
    if not model.built or len(_model_variables(keras, model)) < len(weights):
        model.predict(arguments["x"], batch_size=arguments.get("batch_size"), steps=1, verbose=0)
    own = _model_variables(keras, model)
    if _shapes(own) != _shapes(weights):
        raise ValueError("the model's weights have other shapes now")
    _build_optimizer(keras, model)
    slots = _optimizer_variables(keras, model.optimizer)
    pairs = list(zip(slots, saved))
    if _shapes(slots) != _shapes(saved):
        by_name = dict(zip(zip(backup.facts["optimizer"], _shapes(saved)), saved))
        keys = zip(_names(slots), _shapes(slots))
        pairs = [(slot, by_name[key]) for slot, key in zip(slots, keys) if key in by_name]
        events.warn(f"The optimizer has changed: {len(pairs)} of its {len(slots)} variables were restored.")
    _write(keras, [*zip(own, weights), *pairs])


def restore_callbacks(callbacks: List[Any], backup: Backup) -> None:
    for key, callback in _watchers(callbacks):
        memory = dict(backup.facts["callbacks"].get(key, {}))
        # A best score is worth keeping only beside the checkpoint that has it.
        if not memory or memory.pop("file") != _checkpoint(callback):
            continue
        rising = memory.pop("rising", None)
        if rising is not None and getattr(callback, "monitor_op", None) is None:
            callback.monitor_op = np.greater if rising else np.less  # Keras 3 sets it late, and resets `best`
        vars(callback).update(memory)
        if backup.arrays[key]:
            callback.best_weights = backup.arrays[key]


def checkpoints_remain(callbacks: List[Any], facts: Dict[str, Any]) -> bool:
    """Whether the files that a finished fit wrote are there for the script to load."""
    memories = facts["callbacks"]
    return all(memories.get(key, {}).get("file") == _checkpoint(each) for key, each in _watchers(callbacks))


def keep_logs(callbacks: List[Any]) -> None:
    for callback in callbacks:
        if any(kind.__name__ == "CSVLogger" for kind in type(callback).__mro__):
            callback.append = True


def _watchers(callbacks: List[Any]) -> Iterator[Tuple[str, Any]]:
    for at, callback in enumerate(callbacks):
        if _WATCHERS & {kind.__name__ for kind in type(callback).__mro__}:
            yield f"{type(callback).__name__}{at}", callback


def _checkpoint(callback: Any) -> Optional[str]:
    """A ModelCheckpoint's path, if it has written there."""
    path = str(getattr(callback, "filepath", ""))
    folder, start = os.path.split(path.partition("{")[0])
    written = (
        path and os.path.isdir(folder or ".") and any(n.startswith(start) for n in os.listdir(folder or "."))
    )
    return path if written else None


def _model_variables(keras: Keras, model: Any) -> List[Any]:
    return list(model.variables if keras.is_3 else model.weights)  # Keras 3's include its random seeds


def _optimizer_variables(keras: Keras, optimizer: Any) -> List[Any]:
    if keras.is_3:
        return list(optimizer.variables)
    scales = [each for each in vars(optimizer).values() if "LossScale" in type(each).__name__]
    inner = innermost(optimizer)
    own = inner.variables() if hasattr(inner, "variables") else inner.weights
    others = [getattr(inner, "learning_rate", getattr(inner, "lr", None))]
    others += [value for each in scales for value in vars(each).values()]
    return [*own, *(each for each in others if hasattr(each, "assign"))]


def _build_optimizer(keras: Keras, model: Any) -> None:
    optimizer = model.optimizer if keras.is_3 else innermost(model.optimizer)
    strategy, weights = getattr(model, "distribute_strategy", None), model.trainable_weights
    if hasattr(model, "_make_train_function"):  # TensorFlow 1
        model._make_train_function()
    elif not hasattr(optimizer, "build"):
        # It makes its variables at its first update, which the backup undoes.
        model.distribute_strategy.run(
            lambda: optimizer.apply_gradients([(tf.zeros_like(each), each) for each in weights])
        )
    elif not getattr(optimizer, "built", False):
        with strategy.scope() if strategy else contextlib.ExitStack():
            optimizer.build(weights)


def _read(keras: Keras, variables: List[Any]) -> List[Any]:
    if keras.is_3:
        return [_storable(variable.numpy()) for variable in variables]
    return [_storable(value) for value in keras.package.backend.batch_get_value(variables)]


def _write(keras: Keras, pairs: List[Tuple[Any, Any]]) -> None:
    if not keras.is_3:
        keras.package.backend.batch_set_value(pairs)
        return
    for variable, value in pairs:
        variable.assign(value)


def _logged(value: Any) -> Any:
    array = _storable(value)
    return array.tolist() if array.dtype.kind in "biuf" else str(value)


def _storable(value: Any) -> Any:
    array = np.asarray(value)
    return (
        array.astype("float32") if "bfloat16" in array.dtype.name or "float8" in array.dtype.name else array
    )


def _shapes(values: List[Any]) -> List[Tuple[int, ...]]:
    return [tuple(map(int, value.shape)) for value in values]


def _names(variables: List[Any]) -> List[str]:
    """Each unique, by a count of those before it with the same name."""
    names = [str(variable.name) for variable in variables]
    return [f"{name}#{names[:at].count(name)}" for at, name in enumerate(names)]
