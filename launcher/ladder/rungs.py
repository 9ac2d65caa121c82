"""Reads the list under `ladder:`."""

from collections.abc import Collection

from launcher.ladder import values
from launcher.ladder.document import Node
from launcher.model.failure import Kind
from launcher.model.ladder import ACCUMULATION, Change, Rung
from launcher.remedies.table import REMEDIES, remedy

RUNG_KEYS = ("env", "args", "wait", "when", "repeat")


def parse_rungs(node: Node, own_knobs: Collection[str]) -> tuple[Rung, ...]:
    if node.sequence is None:
        node.fail("`ladder` is a list of rungs. Start each with a dash: `- batch_size: 16`. For none: [].")
    knobs = {*REMEDIES, *own_knobs} - {ACCUMULATION}
    return tuple(_rung(item, knobs) for item in node.sequence)


def _rung(node: Node, knobs: Collection[str]) -> Rung:
    keys = node.mapping("a rung", [*knobs, *RUNG_KEYS], "A knob of your own goes under `knobs:` first.")
    rung = Rung(
        changes={name: _change(name, value) for name, value in keys.items() if name in knobs},
        env=_env(keys["env"]) if "env" in keys else {},
        args=values.words(keys["args"], "`args`") if "args" in keys else (),
        wait=values.duration(keys["wait"], "`wait`") if "wait" in keys else 0,
        when=_when(keys["when"]) if "when" in keys else None,
        repeat="repeat" in keys and values.switch(keys["repeat"], "`repeat`"),
    )
    if not (rung.changes or rung.env or rung.args or rung.wait):
        node.fail("this rung changes nothing. Give it a setting, such as `batch_size: 16`.")
    return rung


def _env(node: Node) -> dict[str, str]:
    if "CUDA_VISIBLE_DEVICES" in (entries := node.entries("`env`", exact=True)):
        node.fail("a rung cannot set CUDA_VISIBLE_DEVICES. Export it before safe-train, or use --gpus.")
    env = {values.variable(key): value.text(f"`{name}`") for name, (key, value) in entries.items()}
    growth = env.get("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if growth.lower() not in ("true", "false"):
        node.fail(f"TensorFlow ignores TF_FORCE_GPU_ALLOW_GROWTH={growth}. Write true or false.")
    return {name: text.lower() if name == "TF_FORCE_GPU_ALLOW_GROWTH" else text for name, text in env.items()}


def _when(node: Node) -> frozenset[Kind]:
    kinds = frozenset(values.kind(item, "`when`") for item in node.one_or_more())
    if not kinds:
        node.fail("`when` names no kind of failure. Write `when: [gpu_oom]`, or remove it.")
    for kind in kinds:
        if not kind.retryable:
            node.fail(f"`{kind}` is never retried. Give the error another kind under `signatures:`.")
    return kinds


def _change(name: str, node: Node) -> Change:
    text = node.text(f"`{name}`")
    word = text.strip().lower() if remedy(name).counted else ""
    if word in ("halve", "half"):
        return Change("halve")
    if word == "double":
        return Change("double")
    try:
        return remedy(name).read(text)
    except ValueError as error:
        node.fail(str(error))
