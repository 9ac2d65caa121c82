"""A remedy that a framework's adapter offers, applies, and reports as being at work."""

from launcher.inside.safe_train_inside.protocol import (
    Applied,
    Declined,
    Offer,
    Training,
)
from launcher.model.fidelity import EXACT, UNVERIFIED, Caveat, worst
from launcher.model.job import Plan
from launcher.model.ladder import Change, Value
from launcher.model.run import Attempt
from launcher.model.settings import Settings
from launcher.remedies.remedy import NoChange, Remedy, Review, Situation


class InJob(Remedy):
    bound, counted, in_place = False, False, True
    fidelity, neutral = EXACT, True
    condition = "where the job's framework offers it"
    phases: tuple[str | None, ...] = ("training", "setup", None)  # of the failures that it can cure

    def read(self, text: str) -> Change:
        if text.lower() not in ("true", "yes", "on"):
            raise ValueError(f"`{self.name}` takes `true`, not `{text}`. To do without it, remove it.")
        return Change("set", True)

    def step(self, change: Change, settings: Settings, situation: Situation) -> dict[str, Value]:
        if self.name in settings.knobs:
            raise NoChange(f"{self.name} is on already")
        if situation.attempts:
            self.offer(situation.attempts[-1])
        return {self.name: True}

    def offer(self, attempt: Attempt) -> Offer:
        """Raises NoChange if there is none to take."""
        offers = [each for each in attempt.events(Offer) if each.remedy == self.name]
        if attempt.phase not in self.phases:
            raise NoChange(f"the failure was in {attempt.phase}")
        if offers and offers[-1].refusal:
            raise NoChange(offers[-1].refusal)
        if offers:
            return offers[-1]
        if attempt.watched is False:
            raise NoChange("safe-train's code does not load inside this job")
        if not self.seems_to_apply(attempt):
            raise NoChange(
                "this job's framework does not offer it" if attempt.watched else "the hooks are off"
            )
        return Offer(remedy=self.name, fidelity=UNVERIFIED)

    def seems_to_apply(self, attempt: Attempt) -> bool:
        """By the failure's text alone."""
        return False

    def review(self, settings: Settings, situation: Situation) -> Review | None:
        last = situation.attempts[-1]
        events = [each for each in last.events(Applied, Declined) if each.remedy == self.name]  # type: ignore[attr-defined]
        if not events or not isinstance(events[-1], Declined):
            return None
        reason = events[-1].text.rstrip(".")
        return Review(f"{self.name} had no effect: {reason}.", settings.without(reason, self.name))

    def promise(self, settings: Settings, situation: Situation) -> str:
        return self.offer(situation.attempts[-1]).fidelity if situation.attempts else self.fidelity

    def caveats(self, typed: Training, attempt: Attempt, plan: Plan) -> list[Caveat]:
        applied = [each for each in attempt.events(Applied) if each.remedy == self.name]
        if applied:
            text = "" if any(each.say for each in applied) else f"What helped: {self.words}."
            return [Caveat(worst(each.fidelity for each in applied), text)]
        if attempt.watched or any(each.remedy == self.name for each in attempt.events(Declined)):
            return []  # it was not needed, or did nothing
        return [Caveat(UNVERIFIED, f"{self.name} was switched on, but was not seen at work.")]
