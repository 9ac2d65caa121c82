"""Whether a script would catch an error itself, told from the source of its callers."""

import threading

import pytest

from launcher.inside.safe_train_inside.handlers import job_catches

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
    "everything": (True, "try:\n  step()\nexcept: print('failed')"),
    "reported and raised": (False, "try: step()\nexcept Exception:\n  print('failed')\n  raise"),
    "reported and exited": (False, "try: step()\nexcept Full: sys.exit(1)"),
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


@pytest.mark.parametrize(("caught", "source"), CASES.values(), ids=CASES)
def test_only_a_handler_that_goes_on_counts(tmp_path, caught, source):
    path, answers = tmp_path / "job.py", []
    path.write_text(START + source, encoding="utf-8")
    names = {"step": lambda: answers.append(job_catches(names["Full"]()))}
    # In a thread of its own, since pytest's workers have handlers around every test.
    job = threading.Thread(target=exec, args=(compile(START + source, str(path), "exec"), names))
    job.start()
    job.join()
    assert answers == [caught]
