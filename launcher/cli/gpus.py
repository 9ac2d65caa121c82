"""safe-train gpus"""

import json
import os
from dataclasses import asdict

from launcher.cli.run_options import Json
from launcher.gpus.listing import CardRow, describe_card, survey
from launcher.gpus.nvml import NoDriver, Nvml
from launcher.gpus.visible import allowed_cards
from launcher.system.console import printable, tell, warn


def command(as_json: Json = False) -> None:
    """List the cards, the jobs on them and waiting for them, and which a run would take."""
    try:
        cards = Nvml().cards()
    except NoDriver as error:
        tell(str(error))
        cards = []
    allowed = allowed_cards(cards, os.environ)
    if cards and allowed.mistake:
        warn(allowed.mistake)
    entries = survey(cards, allowed.cards)
    if as_json:
        print(json.dumps([_as_json(entry) for entry in entries], indent=2))
    else:
        for entry in entries:
            print(printable(describe_card(entry)))


def _as_json(entry: CardRow) -> dict[str, object]:
    card, holds = entry.state
    return {
        **asdict(card),
        "allowed": entry.allowed,
        "leased_by": holds[0].pid if holds else None,
        "chosen": entry.chosen,
        "jobs": [{"name": hold.label, "pid": hold.pid, "promised": hold.promised} for hold in holds],
        "waiting": [{"name": each.label, "pid": each.pid, "gpus": each.gpus} for each in entry.waiters],
    }
