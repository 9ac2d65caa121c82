"""Checks that each of the user's frameworks can run a convolution on the GPU, and can be rescued."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from launcher.diagnosis.catalogue import catalogue
from launcher.diagnosis.scanner import Scanner
from launcher.diagnosis.verdict import Circumstances, judge
from launcher.doctor.machine import Finding, Level
from launcher.errors import UserError
from launcher.gpus.choice import Need
from launcher.gpus.reservation import Reservation
from launcher.inside.safe_train_inside.protocol import JobConfig, Unavailable, read_event
from launcher.model.job import Launch
from launcher.run.attempt.environment import attempt_environment
from launcher.system import command_line

_PROBE = Path(__file__).parent.parent / "probes" / "convolution.py"
_PATIENCE = 300
# Newer versions name a library that they cannot load only when asked to.
_VERBOSE = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "dso_loader=1"}
_SPARING = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
_MISSING = re.compile(r"Could not (?:load dynamic|dlopen) library '((?:lib)?(?:nv)?cu[^']+)'")


class _Framework(NamedTuple):
    name: str
    module: str
    gpu_build: str  # how to get one


_FRAMEWORKS = (
    _Framework("TensorFlow", "tensorflow", "Install a GPU build; on Windows the last was 2.10, or use WSL2."),
    _Framework("PyTorch", "torch", "Install a CUDA build, with the command that pytorch.org gives."),
    _Framework("JAX", "jax", "Install one with CUDA, such as `jax[cuda12]`."),
)


def check_frameworks(python: str, reservation: Reservation, env: Mapping[str, str]) -> Iterator[Finding]:
    try:
        # Even a tiny job could starve a card that is full, or another safe-train's.
        reservation.acquire(Need(), say=lambda _: None, sleep=lambda _: None)
    except UserError:
        for framework in _FRAMEWORKS:
            yield Finding(framework.name.lower(), "note", "Not tried, since no card is free.")
        return
    cards = reservation.cards
    job_config = JobConfig(watch=True, in_place=[["offload", True]])
    launch = Launch((python, str(_PROBE)), _VERBOSE | _SPARING, job_config)
    try:
        for framework in _FRAMEWORKS:
            with tempfile.TemporaryDirectory() as folder:
                topic, events, visible = (
                    framework.name.lower(),
                    Path(folder, "events"),
                    reservation.visible(cards),
                )
                own = attempt_environment(
                    env, launch, run_id="doctor", number=1, visible=visible, cards=cards, events=events
                )
                events.touch()
                yield Finding(topic, *_probe(framework, python, own, bool(cards)))
                yield from (Finding("rescue", "note", text) for text in _unavailable(events))
    except OSError as error:
        yield Finding("tensorflow", "problem", f"{python} cannot be run ({error.strerror}). Use --python.")
    finally:
        reservation.release()


def _unavailable(events: Path) -> dict[str, None]:
    sent = (read_event(json.loads(line)) for line in events.read_bytes().splitlines())
    return dict.fromkeys(str(each) for each in sent if isinstance(each, Unavailable))


def _probe(framework: _Framework, python: str, env: Mapping[str, str], has_card: bool) -> tuple[Level, str]:
    line = command_line([python, str(_PROBE), framework.module], env)
    try:
        done = subprocess.run(
            line, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=_PATIENCE
        )
    except subprocess.TimeoutExpired:
        return "problem", f"One small convolution did not finish in {_PATIENCE}s."
    return _interpret(framework, python, done.stdout, done.returncode, has_card)


def _interpret(
    framework: _Framework, python: str, output: bytes, exit_code: int, has_card: bool
) -> tuple[Level, str]:
    text = output.decode(errors="replace")
    facts: dict[str, Any] = {}
    for line in re.findall(r"safe-train-probe (\{.*\})", text):
        facts |= json.loads(line)
    if facts.get("installed") is False:
        return "note", f"Not installed in {python}. Name another with --python."
    name = " ".join(filter(None, [framework.name, facts.get("version"), "in", python]))
    cudnn = f" and cuDNN {facts['cudnn']}" if facts.get("cudnn") else ""
    wants = f" It was built for CUDA {facts['cuda']}{cudnn}." if facts.get("cuda") else ""
    scanner = Scanner(catalogue())
    scanner.feed(output)
    verdict = judge(scanner.finish(), Circumstances(exit_code))
    if "correct" not in facts:
        lines = [f"{name} failed with exit code {exit_code}.{wants}", *verdict.evidence[:1], verdict.advice]
        return "problem", "\n".join(lines).strip()
    if not facts["correct"]:
        return "problem", f"{name} gave a wrong result for a convolution.{wants}"
    if facts["gpu"] or not has_card:
        return "ok", f"{name} ran a convolution on the {'GPU' if facts['gpu'] else 'CPU'}"
    if not facts["cuda_build"]:
        cause = f"It was built without CUDA. {framework.gpu_build}"
    elif missing := dict.fromkeys(_MISSING.findall(text)):
        cause = f"It cannot load {', '.join(missing)}. Install them, or put their folder on the library path."
    else:
        cause = scanner.cpu_fallback.line if scanner.cpu_fallback else "It gave no reason."
    return "problem", f"{name} does not use the GPU.{wants}\n{cause}"
