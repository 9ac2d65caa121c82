"""The parts of the rescue that need no PyTorch."""

import json
import types

import pytest

from launcher.inside.safe_train_inside import events
from launcher.inside.safe_train_inside.frameworks.torch import rescue
from launcher.inside.safe_train_inside.frameworks.torch.rescue import host, risk
from launcher.inside.safe_train_inside.frameworks.torch.rescue.pace import Pace

GIB = 2**30


@pytest.mark.parametrize("version", ["1.13.1+cu117", "2.14.0", "3.0.0"])
def test_an_unknown_release_is_declined(tmp_path, monkeypatch, version):
    monkeypatch.setattr(events, "_paths", [lambda: tmp_path / "notes"])
    rescue._hook(types.SimpleNamespace(__version__=version))
    sent = [json.loads(line) for line in (tmp_path / "notes").read_text().splitlines()]
    assert [event["remedy"] for event in sent] == ["offload", "recompute", "inference_slices"]
    assert all(f"this is {version}" in event["refusal"] for event in sent)


@pytest.mark.parametrize(
    ("group", "files", "spare"),
    [
        ("0::/", {}, 40),
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": 20, "job/memory.current": 15}, 4),
        ("7:memory:/job", {"memory/job/memory.limit_in_bytes": 10, "memory/job/memory.usage_in_bytes": 8}, 2),
    ],
)
def test_the_hosts_spare_memory_heeds_the_jobs_own_limit(tmp_path, group, files, spare):
    texts = {
        "proc/meminfo": f"MemTotal: {512 << 20} kB\nMemAvailable: {48 << 20} kB\n",
        "proc/self/cgroup": group,
        "sys/fs/cgroup/job/memory.stat": f"inactive_file {GIB}",
        "sys/fs/cgroup/memory/job/memory.stat": f"total_inactive_file {GIB}",
    } | {f"sys/fs/cgroup/{name}": size if size == "max" else str(size * GIB) for name, size in files.items()}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert host.spare(str(tmp_path)) == spare * GIB


def test_an_input_is_new_if_it_is_larger_in_all_or_for_attention():
    inputs = risk.Inputs()
    shapes = [(8, 100), (8, 100), (4, 100), (1, 200), (2, 250), (9, 100)]
    assert [inputs.are_new([shape], True) for shape in shapes] == [True, False, False, False, True, True]


def test_a_full_card_is_a_sign_only_when_it_gets_fuller():
    room = risk.Room()
    figures = [None, (200, 100), (110, 100), (110, 100), (115, 100), (90, 100)]
    assert [room.has_shrunk(each) for each in figures] == [False, False, True, False, False, True]


def test_a_job_that_is_short_only_now_and_then_stays_with_offloading():
    pace = Pace()
    for number in range(100):
        pace.step(1, was_short=number % 2 == 0)
        assert not pace.recomputing
