"""Whatever a job is made of, `exact` means the bits of a card that is large enough. The cards are simulated.

For more jobs, and the count of each fidelity: TORCH_JOBS=285 scripts/test -s -n0 -k exact_is_exact
"""

import collections
import itertools
import os
import random
import shutil

import pytest

from tests.pytorch_rescue.cases import bare, digests, outcomes, watched

JOBS = int(os.environ.get("TORCH_JOBS", "6"))
LADDERS = ["{}", "ladder: [{recompute: true}, {offload: true}]", "ladder: [{recompute: true}]"]
KINDS = [*itertools.product(LADDERS, ["unguarded", "general", "for_memory"], ["", "yes"])]
random.Random(0).shuffle(KINDS)
KINDS.insert(0, (LADDERS[1], "general", "yes"))
RUNS = min(JOBS // 3, len(KINDS))  # each has a ladder, a handler and file moves for all of its jobs


def lay_out_data(lab):
    for folder in ("data", "aside"):
        shutil.rmtree(lab.folder / folder, ignore_errors=True)
    for name in "abcde":
        lab.write(f"data/{name}", name)


@pytest.mark.slow
@pytest.mark.timeout(600 + 10 * JOBS)
def test_exact_means_the_same_weights_and_outputs(lab):
    counts = collections.Counter()
    for run, kind in enumerate(KINDS[:RUNS]):
        ladder, handler, moves = kind
        seeds = [*map(str, range(run, JOBS, RUNS))]
        env = {"HANDLER": handler, "MOVES": moves}
        lab.ladder(ladder)
        lay_out_data(lab)
        expected = digests(bare(lab, "awkward.py", seeds, env=env))
        lay_out_data(lab)
        result = watched(lab, "awkward.py", seeds, "--fresh", card="12", env=env)
        assert "memory" in result.err, "the jobs are to be too large"
        label = result.record["fidelity"] if result.code == 0 else "failed"
        counts[label] += len(seeds)
        print(
            kind,
            label,
            result.each("settings"),
            sum(digests(outcomes(result)).get(s) == expected[s] for s in seeds),
        )
        if label == "exact":
            assert digests(outcomes(result)) == expected, (kind, result.err)
    print(dict(counts))
    assert counts["exact"]
