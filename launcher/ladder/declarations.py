"""Reads the mapping under `knobs:`."""

import re

from launcher.ladder import values
from launcher.ladder.document import Node
from launcher.ladder.rungs import RUNG_KEYS
from launcher.model.ladder import BATCH_SIZE, Channel, Declaration
from launcher.remedies.table import remedy

CHANNELS: tuple[Channel, ...] = ("flag", "arg", "env", "file", "python")
BINDING_KEYS = (*CHANNELS, "key", "name", "start", "min", "multiple_of", "optional")
_PARTNER = {"file": "key", "python": "name"}


def parse_declarations(node: Node) -> dict[str, tuple[Declaration, ...]]:
    knobs = {}
    for name, (key, value) in node.entries("`knobs`").items():
        if not remedy(name).bound:
            key.fail(f"safe-train applies `{name}` itself, so it takes no binding. Remove it here.")
        if name in (*RUNG_KEYS, "attempt", "run", "home", "inside") or not re.fullmatch(r"[a-z]\w*", name):
            key.fail(f"`{key.scalar}` cannot name a knob. Choose another word, such as `max_stride`.")
        if not value.one_or_more():
            key.fail(f"`{name}` has no binding. Write one, such as {{flag: --{name}}}.")
        knobs[name] = tuple(_declaration(name, item) for item in value.one_or_more())
    return knobs


def _declaration(knob: str, node: Node) -> Declaration:
    keys = node.mapping(f"the binding of `{knob}`", BINDING_KEYS)
    channels = [channel for channel in CHANNELS if channel in keys]
    if len(channels) > 1:
        node.fail(f"a binding is either `{channels[0]}` or `{channels[1]}`. For both, write a list of two.")
    channel = channels[0] if channels else None
    for owner, partner in _PARTNER.items():
        if (channel == owner) != bool(partner in keys and keys[partner].one_or_more()):
            node.fail(f"`{owner}` and `{partner}` go together: {{{owner}: PATH, {partner}: {knob}}}.")
    if knob == BATCH_SIZE and "start" in keys:
        values.count(keys["start"], "`start`")
    partner_key = _PARTNER.get(channel or "")
    return Declaration(
        where=node.where,
        channel=channel,
        target=_target(channel, keys[channel]) if channel else "",
        names=values.texts(keys[partner_key], f"`{partner_key}`") if partner_key else (),
        start=keys["start"].text("`start`") if "start" in keys else None,
        min=values.number(keys["min"], "`min`") if "min" in keys else None,
        multiple_of=values.count(keys["multiple_of"], "`multiple_of`") if "multiple_of" in keys else None,
        optional="optional" in keys and values.switch(keys["optional"], "`optional`"),
    )


def _target(channel: Channel, node: Node) -> str:
    if channel == "env":
        return values.variable(node)
    target = node.text(f"`{channel}`").strip()
    if not target:
        node.fail(f"`{channel}` has no value. Write one after the colon.")
    if channel == "flag" and not re.fullmatch(r"--?[^\s=-][^\s=]*", target):
        node.fail(f"`{target}` is not a flag. Write it with its dashes and no value, like --batch-size.")
    return target.removesuffix("=") if channel == "arg" else target
