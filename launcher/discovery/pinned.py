"""Cards that are picked before the script starts: by the command, a shell, a launcher or a container."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from launcher.command.containers import cards_asked, inner_command
from launcher.command.files import resolved, shown
from launcher.command.launchers import given_flags
from launcher.command.program import Program, locate, program_name
from launcher.command.shell import expanded_commands
from launcher.discovery.gpus import Wanted, cards_wanted, is_given_several_cards, pinned
from launcher.discovery.survey import Survey
from launcher.model.job import Job, NamedGpus, Plan
from launcher.model.ladder import BATCH_SIZE
from launcher.settings.configs.read import read_config
from launcher.settings.configs.tree import Unreadable

_ASSIGNMENT = "CUDA_VISIBLE_DEVICES="
_LIST = re.compile(r"-1|[0-9,]*|(GPU|MIG)-[\w,/-]*")


def with_cards(plan: Plan, job: Job, program: Program, survey: Survey) -> Plan:
    """Adds what the job asks of the cards. No fault in the search may keep it from starting."""
    try:
        wanted, divides = _cards_of(job, program, survey), is_given_several_cards(survey)
    except Exception as error:
        signs = [value.where for value in survey.traits.card_values if value.kind == "several"]
        wanted, divides = Wanted(*survey.launched_on or ((None, signs[0]) if signs else (1, ""))), False
        warning = f"The job could not be searched for the cards that it uses: {error!r}"
        plan = plan._replace(warnings=(*plan.warnings, warning))
    knobs = dict(plan.knobs)
    if divides and BATCH_SIZE in knobs and not survey.traits.batch_per_gpu:
        knobs[BATCH_SIZE] = knobs[BATCH_SIZE]._replace(spans_gpus=True)
    return plan._replace(
        knobs=knobs,
        gpus=wanted.gpus,
        gpus_reason=wanted.reason,
        named_gpus=wanted.named,
        gpus_guessed=wanted.guessed,
        batch_per_gpu=survey.traits.batch_per_gpu,
    )


def _cards_of(job: Job, program: Program, survey: Survey) -> Wanted:
    """The variable does not nest: the last to set it wins."""
    if asked := cards_asked(job.argv):
        cards, where = asked
        return Wanted(cards or 1, where) if isinstance(cards, int) else pinned(NamedGpus(cards, True, where))
    if (inner := inner_command(job.argv)) is not None:
        # Its script is read if it lies at the same path out here, as a mounted one often does.
        inside = job._replace(argv=inner or ("true",))
        survey = Survey(inside, locate(inside))
    wanted = cards_wanted(survey)
    if wanted.named and wanted.named.physical:
        return wanted
    commands = expanded_commands(program, job)
    launched = [pin for words in (job.argv, *commands) for pin in _by_launcher(words, job)]
    pins = launched or [*_assigned(commands, "its shell script")] or [*_assigned([job.argv], "the command")]
    if not pins or not all(_LIST.fullmatch(pin.ids) for pin in pins):
        return wanted
    # A shell script may run its steps on different cards, and some of them on none.
    on_cards = [pin for pin in pins if pin.ids not in ("", "-1")]
    if not on_cards:
        return wanted if len(commands) > 1 else pinned(pins[0])
    cards = ",".join(dict.fromkeys(card for pin in on_cards for card in pin.ids.split(",")))
    return pinned(on_cards[0]._replace(ids=cards))


def _assigned(commands: Sequence[Sequence[str]], who: str) -> Iterator[NamedGpus]:
    for words in commands:
        for word in words if words[:1] not in (["echo"], ["printf"]) else ():
            if word.startswith(_ASSIGNMENT):
                yield NamedGpus(word.removeprefix(_ASSIGNMENT), True, f"{who} sets {word}")


def _by_launcher(words: Sequence[str], job: Job) -> Iterator[NamedGpus]:
    names = [program_name(word) for word in words]
    script = next((at for at, name in enumerate(names) if name.endswith(".py")), len(words))
    names, flags = names[:script], given_flags(words[:script])
    if {"deepspeed", "deepspeed.launcher.runner"} & set(names[:1] + _commands_after(names)):
        include = flags.get("--include") or flags.get("-i", "")
        count = flags.get("--num-gpus") or flags.get("--num-accelerators", "")
        if found := re.fullmatch(r"localhost:([0-9,]+)", include):
            yield NamedGpus(found[1], True, f"deepspeed has --include {include}")
        elif re.fullmatch(r"[1-9][0-9]?", count):
            cards = ",".join(map(str, range(int(count))))
            yield NamedGpus(cards, True, f"deepspeed --num_gpus {count} takes the machine's first cards")
    elif "accelerate.commands.launch" in names or ("accelerate" in names and "launch" in names):
        cards, where = flags.get("--gpu-ids", ""), "accelerate has --gpu_ids"
        if not cards:
            path = _accelerate_config(flags.get("--config-file"), job)
            cards, where = _gpu_ids(path), f"{shown(path, job.folder)} has gpu_ids"
        if cards and cards != "all":
            yield NamedGpus(cards, True, f"{where} {cards}")


def _commands_after(names: list[str]) -> list[str]:
    """The words that are not an option's value, as an environment's name in `conda run -n` is."""
    return [name for before, name in pairwise(names) if before[:1] != "-" or before == "-m"]


def _accelerate_config(given: str | None, job: Job) -> Path:
    cache = job.env.get("XDG_CACHE_HOME") or f"{job.env.get('HOME', '~')}/.cache"
    home = job.env.get("HF_HOME") or f"{cache}/huggingface"
    return resolved(job.folder, str(Path(given or f"{home}/accelerate/default_config.yaml").expanduser()))


def _gpu_ids(path: Path) -> str:
    try:
        cards = next((each.text for each in read_config(path) if each.key == "gpu_ids"), "")
    except Unreadable:
        return ""
    return cards.replace(" ", "") if cards not in ("null", "~") else ""
