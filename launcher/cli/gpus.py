"""safe-train gpus"""

import json
import os
from dataclasses import asdict

from launcher.cli.run_options import Json
from launcher.gpus.listing import describe_card, survey
from launcher.gpus.nvml import NoDriver, Nvml
from launcher.gpus.visible import allowed_cards
from launcher.system.console import printable, tell


def command(as_json: Json = False) -> None:
    """List the cards, who holds them, and which a run would take."""
    try:
        cards = Nvml().cards()
    except NoDriver as error:
        tell(str(error))
        cards = []
    allowed = allowed_cards(cards, os.environ)
    if cards and allowed.mistake:
        tell(allowed.mistake, "warning")
    entries = survey(cards, allowed.cards)
    if as_json:
        listing = [asdict(entry) for entry in entries]
        print(json.dumps([{**entry.pop("card"), **entry} for entry in listing], indent=2))
    else:
        for entry in entries:
            print(printable(describe_card(entry)))
