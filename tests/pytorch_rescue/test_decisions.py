"""The parts of the PyTorch rescue that only decide."""

import sys

import pytest

from launcher.inside.safe_train_inside import host_memory
from launcher.inside.safe_train_inside.frameworks.torch.rescue.allowed import Allowed
from launcher.inside.safe_train_inside.frameworks.torch.rescue.measures import Growth, Timing
from launcher.inside.safe_train_inside.protocol import JobConfig

GIB = 1 << 30


@pytest.mark.parametrize(
    ("rungs", "in_training", "in_evaluation"),
    [
        (["recompute"], None, None),
        (["inference_slices"], None, "inference_slices"),
        (["inference_slices", "offload"], "offload", "inference_slices"),
        (["unified_memory"], "unified_memory", "unified_memory"),
    ],
)
def test_only_a_rung_of_the_ladder_allows_a_spill(rungs, in_training, in_evaluation):
    allowed = Allowed(JobConfig(in_place=[[name, 3] for name in rungs], card_mib=1024))
    assert (allowed.spill_rung("training"), allowed.spill_rung("evaluation")) == (in_training, in_evaluation)
    assert allowed.spill_limit == (2 * GIB if "unified_memory" in rungs else sys.maxsize)


def test_a_steps_cost_is_the_usual_one_for_each_byte():
    timing, clock, costs = Timing(), 0, []
    for step in range(16):
        saved = 1 + step % 3
        clock += 1000 if step == 5 else 2 * saved
        costs.append(timing.add(clock, saved))
    assert costs == [None] * 15 + [2]


@pytest.mark.parametrize(
    ("held", "lost"),
    [(range(0, 90, 10), 10), ([0, 500] + [510] * 20, 0), ([0, 10, 20, 30, 0] * 4, 0), (range(20), 0)],
)
def test_only_steady_growth_is_a_leak(held, lost):
    growth = Growth(card=5000)
    assert max(map(growth.leak, held)) == lost


@pytest.mark.skipif(sys.platform == "win32", reason="control groups are Linux's")
@pytest.mark.parametrize(
    ("group", "files", "spare"),
    [
        ("0::/", {}, 92 * GIB),
        ("0::/job/step", {"job/memory.max": 10 * GIB, "job/memory.current": 6 * GIB}, 4 * GIB),
        ("0::/job", {"job/memory.max": "max", "job/memory.current": GIB}, 92 * GIB),
        (
            "4:memory:/job",
            {"memory/job/memory.limit_in_bytes": 10 * GIB, "memory/job/memory.usage_in_bytes": 6 * GIB},
            4 * GIB,
        ),
    ],
)
def test_the_hosts_budget_is_the_tightest_limit_less_a_reserve(tmp_path, group, files, spare):
    stat = f"inactive_file {GIB}\ntotal_inactive_file {GIB}"
    files = files | {"job/memory.stat": stat, "memory/job/memory.stat": stat}
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    texts["proc/self/cgroup"] = group
    texts["proc/meminfo"] = f"MemTotal: {200 << 20} kB\nMemAvailable: {100 << 20} kB"
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(text))
    assert host_memory.spare(str(tmp_path)) == spare
