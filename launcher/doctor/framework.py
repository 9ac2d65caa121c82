"""Checks that the user's TensorFlow can run a convolution on the GPU."""

import json
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from launcher.diagnosis.catalogue import catalogue
from launcher.diagnosis.scanner import Scanner
from launcher.diagnosis.verdict import Circumstances, judge
from launcher.doctor.finding import Finding
from launcher.errors import UserError
from launcher.gpus.choice import Need
from launcher.gpus.reservation import Reservation
from launcher.model.job import Launch
from launcher.run.attempt.environment import attempt_environment
from launcher.system import command_line

_PROBE = Path(__file__).parent.parent / "probes" / "convolution.py"
_PATIENCE = 300
# Newer versions name a library that they cannot load only when asked to.
_VERBOSE = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "dso_loader=1"}
_MISSING = re.compile(r"Could not (?:load dynamic|dlopen) library '((?:lib)?(?:nv)?cu[^']+)'")


def check_tensorflow(python: str, reservation: Reservation, env: Mapping[str, str]) -> Finding:
    try:
        # Even a tiny job could starve a card that is full, or another safe-train's.
        reservation.acquire(Need(), say=lambda _: None, sleep=lambda _: None)
    except UserError:
        return Finding("tensorflow", "note", "Not tried, since no card is free.")
    cards = reservation.cards
    launch = Launch((python, str(_PROBE)), _VERBOSE)
    env = attempt_environment(
        env, launch, run_id="doctor", number=1, visible=reservation.visible(cards), cards=cards
    )
    try:
        line = command_line(launch.argv, env)
        done = subprocess.run(
            line, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=_PATIENCE
        )
    except OSError as error:
        return Finding("tensorflow", "problem", f"{python} cannot be run ({error.strerror}). Use --python.")
    except subprocess.TimeoutExpired:
        return Finding("tensorflow", "problem", f"One small convolution did not finish in {_PATIENCE}s.")
    finally:
        reservation.release()
    return _interpret(python, done.stdout, done.returncode, bool(cards))


def _interpret(python: str, output: bytes, exit_code: int, has_card: bool) -> Finding:
    text = output.decode(errors="replace")
    facts: dict[str, Any] = {}
    for line in re.findall(r"safe-train-probe (\{.*\})", text):
        facts |= json.loads(line)
    if facts.get("installed") is False:
        return Finding("tensorflow", "note", f"Not installed in {python}. Name another with --python.")
    name = f"TensorFlow {facts['version']} in {python}" if "version" in facts else f"TensorFlow in {python}"
    wants = f" It was built for CUDA {facts['cuda']} and cuDNN {facts['cudnn']}." if facts.get("cuda") else ""
    scanner = Scanner(catalogue())
    scanner.feed(output)
    verdict = judge(scanner.finish(), Circumstances(exit_code))
    if "correct" not in facts:
        lines = [f"{name} failed with exit code {exit_code}.{wants}", *verdict.evidence[:1], verdict.advice]
        return Finding("tensorflow", "problem", "\n".join(lines).strip())
    if not facts["correct"]:
        return Finding("tensorflow", "problem", f"{name} gave a wrong result for a convolution.{wants}")
    if facts["gpu"] or not has_card:
        return Finding(
            "tensorflow", "ok", f"{name} ran a convolution on the {'GPU' if facts['gpu'] else 'CPU'}"
        )
    if not facts["cuda_build"]:
        cause = "It was built without CUDA. Install a GPU build; on Windows the last was 2.10, or use WSL2."
    elif missing := dict.fromkeys(_MISSING.findall(text)):
        cause = f"It cannot load {', '.join(missing)}. Install them, or put their folder on the library path."
    else:
        cause = scanner.cpu_fallback.line if scanner.cpu_fallback else "It gave no reason."
    return Finding("tensorflow", "problem", f"{name} does not use the GPU.{wants}\n{cause}")
