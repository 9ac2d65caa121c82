"""Failures whose text tells how far a smaller step can help.

maybe-size: a kernel's limit, which only a large batch meets. maybe-workers: a loader's worker died without
a reason. Each is worth one try. fixed-size: what does not fit is the same for any batch.
"""

from collections.abc import Sequence

from launcher.model.ladder import BATCH_SIZE, INPUT_SCALE, LOADER_WORKERS, Rung
from launcher.model.run import Attempt
from launcher.remedies.remedy import PassedOver
from launcher.remedies.table import remedy


def check_hint(rung: Rung, attempts: Sequence[Attempt]) -> None:
    """Raises PassedOver. The user's own arguments, variables and knobs are always tried."""
    if not attempts or not rung.changes or rung.env or rung.args:
        return
    outlook, remedies = attempts[-1].outlook, [remedy(name) for name in rung.changes]
    sizes = (BATCH_SIZE, INPUT_SCALE, LOADER_WORKERS)
    if outlook == "fixed-size" and all(each.name in sizes or each.in_place for each in remedies):
        raise PassedOver("what does not fit is the same for any batch")
    if outlook == "maybe-size" and not any(each.bound or each.slices for each in remedies):
        raise PassedOver("the error is not about memory, and only a smaller step may cure it")


def stayed(attempts: Sequence[Attempt]) -> str:
    """Why to stop, if the one try has been made."""
    last = attempts[-1]
    if last.outlook.startswith("maybe") and any(
        each.outlook == last.outlook and each.position != last.position for each in attempts[-2:-1]
    ):
        tried = "; ".join(last.changes) or "a smaller step"
        return f"The same error came after {tried}, so its cause is probably another."
    return ""
