"""Reads a ladder's top-level keys."""

from collections.abc import Callable
from typing import Any

from launcher.diagnosis.catalogue import own_signature, shipped
from launcher.errors import did_you_mean
from launcher.ladder import values
from launcher.ladder.declarations import parse_declarations
from launcher.ladder.document import Node
from launcher.ladder.rungs import parse_rungs
from launcher.model.failure import Signature, Strength
from launcher.model.fidelity import FLOORS
from launcher.model.ladder import Ladder, Notice, Resume


def _positive(node: Node, what: str) -> float:
    seconds = values.duration(node, what)
    if not seconds:
        node.fail(f"{what} of 0 would end a job at once. Write a duration such as 60s.")
    return seconds


def _timeout(node: Node, what: str) -> float | None:
    return None if values.is_off(node) else _positive(node, what)


def _signatures(node: Node, what: str) -> tuple[Signature, ...]:
    return tuple(_signature(item) for item in node.one_or_more())


def _signature(node: Node) -> Signature:
    keys = node.mapping("a signature", ("name", "kind", "text", "regex", "strength", "advice"))
    if "kind" not in keys or ("text" in keys) == ("regex" in keys):
        node.fail("a signature needs a `kind`, and either `text` or `regex`: {kind: gpu_oom, text: No room}.")
    text = {name: value.text(f"`{name}`") for name, value in keys.items()}
    strength = Strength.FATAL
    if "strength" in keys:
        strength = Strength(values.choice(keys["strength"], "`strength`", [each.value for each in Strength]))
    kind = values.kind(keys["kind"], "`kind`")
    try:
        return own_signature(
            text.get("name", node.where),
            kind,
            text.get("text"),
            text.get("regex"),
            strength,
            text.get("advice", ""),
        )
    except ValueError as error:
        node.fail(str(error))


def _silence(node: Node, what: str) -> frozenset[str]:
    known = {signature.name for signature in shipped()}
    for item in node.one_or_more():
        if (name := item.text(what)) not in known:
            item.fail(f"no signature is named `{name}`. {did_you_mean(name, known)}")
    return frozenset(values.texts(node, what))


def _protect(node: Node, what: str) -> tuple[str, ...] | None:
    if values.is_off(node):
        return None
    return () if (node.scalar or "").lower() in values.YES else values.texts(node, what)


def _resume(node: Node, what: str) -> Resume | None:
    if values.is_off(node) or (node.scalar or "").lower() in values.YES:
        return None
    if (node.scalar or "").lower() == "keras":
        return Resume(keras=True)
    keys = node.mapping(what, ("checkpoint", "args")) if node.pairs else {}
    if len(keys) < 2:
        node.fail(
            f'{what} is `keras`, or like {{checkpoint: "out/*.pt", args: [--resume, "{{checkpoint}}"]}}.'
        )
    return Resume(keys["checkpoint"].text("`checkpoint`"), values.words(keys["args"], "`args`"))


def _notices(node: Node, what: str) -> tuple[Notice, ...]:
    return () if values.is_off(node) else tuple(_notice(item) for item in node.one_or_more())


def _notice(node: Node) -> Notice:
    keys = {"url": node} if node.scalar else node.mapping("`notify`", ("url", "command", "on"))
    notice = Notice(
        url=keys["url"].text("`url`") if "url" in keys else "",
        command=values.words(keys["command"], "`command`") if "command" in keys else (),
    )
    if ("://" in notice.url) == bool(notice.command) or (notice.url and notice.command):
        node.fail("`notify` takes an Apprise URL such as ntfy://topic, or {command: [PROGRAM, ARG]}.")
    if "on" not in keys:
        return notice
    events = frozenset(values.choice(item, "`on`", notice.on) for item in keys["on"].one_or_more())
    return notice._replace(on=events)


Reader = Callable[[Node, str], Any]
_LIMITS: dict[str, Reader] = {
    "hang_grace": _positive,
    "stop_grace": values.duration,
    "stall_timeout": _timeout,
    "deadline": _timeout,
    "stop_on_signature": values.switch,
}
_OTHERS: dict[str, Reader] = {
    "signatures": _signatures,
    "silence": _silence,
    "retry_args": values.words,
    "before_retry": values.words,
    "protect": _protect,
    "resume": _resume,
    "resume_after": values.duration,
    "finish_within": values.duration,
    "notify": _notices,
    "fidelity": lambda node, what: values.choice(node, what, FLOORS),
    "hooks": values.switch,
}
TOP_KEYS = ("extends", "ladder", "knobs", *_LIMITS, *_OTHERS)


def apply_sections(base: Ladder, keys: dict[str, Node]) -> Ladder:
    """Knobs and signatures add to those of `base`. Every other key replaces."""

    def read(readers: dict[str, Reader]) -> dict[str, Any]:
        return {name: reader(keys[name], f"`{name}`") for name, reader in readers.items() if name in keys}

    own = base._replace(**{"signatures": (), "silence": frozenset(), **read(_OTHERS)})
    knobs = {**base.knobs, **(parse_declarations(keys["knobs"]) if "knobs" in keys else {})}
    return own._replace(
        knobs=knobs,
        backup=not values.is_off(keys["resume"]) if "resume" in keys else base.backup,
        rungs=parse_rungs(keys["ladder"], knobs) if "ladder" in keys else base.rungs,
        limits=base.limits._replace(**read(_LIMITS)),
        signatures=own.signatures + base.signatures,
        silence=own.silence | base.silence,
    )
