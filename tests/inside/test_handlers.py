"""Whether a script would catch an error itself, told from the source of its callers."""

import threading

import pytest

from launcher.inside.safe_train_inside.protocol import JobConfig
from launcher.inside.safe_train_inside.rescue.handlers import job_catches

START = """
import contextlib, sys, threading, types
class Full(RuntimeError): ...
errors = types.SimpleNamespace(Full=Full)
"""
CASES = {
    "no handler": (False, "step()"),
    "by name": (True, "try: step()\nexcept errors.Full: pass"),
    "among others": (True, "try: step()\nexcept (OSError, RuntimeError): pass"),
    "another error": (False, "try: step()\nexcept KeyError: pass"),
    "everything": (False, "try:\n  step()\nexcept: print('failed')"),
    "reported and raised": (False, "try: step()\nexcept Exception:\n  print('failed')\n  raise"),
    "logged": (False, "try: step()\nexcept Exception as error: print(error)"),
    "named and raised again": (False, "try: step()\nexcept Full as error:\n  print('full')\n  raise error"),
    "turned into an exit code": (True, "try: step()\nexcept Full: sys.exit(3)"),
    "turned into another error": (True, "try: step()\nexcept Full: raise KeyError from None"),
    "behind a general one": (False, "try:\n  try: step()\n  except Exception: pass\nexcept Full: pass"),
    "behind one that passes it on": (
        True,
        "try:\n  try: step()\n  except Exception: raise\nexcept Full: pass",
    ),
    "raised unless it is memory": (
        True,
        "for _ in [1]:\n  try: step()\n  except Exception as e:\n    if 'OOM' in str(e): continue\n    raise",
    ),
    "in the handler itself": (False, "try:\n  raise Full\nexcept Full:\n  step()"),
    "by a caller": (True, "def main():\n  step()\ntry: main()\nexcept Full: pass"),
    "only defined in a try": (False, "try:\n  def main():\n    step()\nexcept Full: pass\nmain()"),
    "suppressed": (True, "with contextlib.suppress(Full):\n  step()"),
    "a thread's own handler": (False, "t = threading.Thread(target=step)\nt.start()\nt.join()"),
}


def is_caught(path, source, job_config):
    path.write_text(START + source, encoding="utf-8")
    answers = []
    names = {"step": lambda: answers.append(job_catches(job_config, names["Full"]()))}
    # In a thread of its own, since pytest's workers have handlers around every test.
    job = threading.Thread(target=exec, args=(compile(START + source, str(path), "exec"), names))
    job.start()
    job.join()
    [answer] = answers
    return answer


@pytest.mark.parametrize(("caught", "source"), CASES.values(), ids=CASES)
def test_only_a_handler_that_is_written_for_the_error_gets_it(tmp_path, caught, source):
    assert is_caught(tmp_path / "job.py", source, JobConfig()) == caught


def test_none_gets_it_if_the_run_must_be_exact_or_it_has_failed_before(tmp_path):
    path, source = tmp_path / "job.py", CASES["by name"][1]
    assert not is_caught(path, source, JobConfig(fidelity="exact"))
    assert not is_caught(path, source, JobConfig(failed_handlers=[f"{path}, line 6"]))
    assert is_caught(path, source, JobConfig(failed_handlers=[f"{path}, line 9"]))
