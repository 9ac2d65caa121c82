"""The allocator's setting. The errors are printed ones, in PyTorch's words: the CPU has no such allocator."""

import pytest

from launcher.inside.safe_train_inside.frameworks.torch.segments import merge

OLD, NEW, ON = "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF", "expandable_segments:True"
ERROR = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.00 GiB. GPU 0 has a total capacity of "
    "23.64 GiB of which 512.00 MiB is free. Including non-PyTorch memory, this process has 23.10 GiB memory "
    "in use. Of the allocated memory 19.00 GiB is allocated by PyTorch, and {} is reserved by PyTorch "
    "but unallocated."
)
ERROR_OF_2_0 = (
    "torch.cuda.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.00 GiB (GPU 0; 23.64 GiB total "
    "capacity; 19.00 GiB already allocated; 512.00 MiB free; 22.50 GiB reserved in total by PyTorch)"
)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {OLD: ON}),
        ({NEW: "max_split_size_mb:64"}, {NEW: f"max_split_size_mb:64,{ON}"}),
        ({OLD: "a:1", NEW: "b:2"}, {OLD: f"a:1,{ON}", NEW: "b:2"}),
        ({OLD: "expandable_segments:False, a:[256:1,>:4],"}, {OLD: f"a:[256:1,>:4],{ON}"}),
    ],
)
def test_it_joins_the_settings_that_pytorch_reads(before, after):
    merge(before)
    assert before == after


def run(lab, error, env=None):
    lab.write("torch/__init__.py", "from . import _C")
    lab.write("torch/_C.py", f"import os\n_cuda_init = lambda: os.environ['{OLD}']")
    job = lab.job(f"""
        import os, torch
        os.environ["{OLD}"] = "max_split_size_mb:64"
        print(torch._C._cuda_init())
        sys.exit(0 if "{ON}" in os.environ["{OLD}"] else {error!r})
    """)
    return lab.run("--no-hooks", "--", *job, env=env)


def test_it_comes_first_and_outlasts_the_scripts_own_setting(lab):
    result = run(lab, ERROR.format("3.50 GiB"))
    assert result.each("settings") == [{}, {"expandable_segments": True}]
    assert result.out.split()[-1] == f"max_split_size_mb:64,{ON}"
    assert (result.code, result.record["fidelity"]) == (0, "exact")


@pytest.mark.parametrize(
    ("error", "env", "reason"),
    [
        (ERROR.format("100.00 MiB"), {}, "unused, and needed"),
        (ERROR_OF_2_0, {}, "shows no memory that PyTorch holds unused"),
        (ERROR.format("3.50 GiB"), {NEW: ON}, "has it on already"),
    ],
)
def test_it_costs_no_attempt_where_it_cannot_help(lab, error, env, reason):
    lab.ladder("ladder: [{expandable_segments: true}]")
    result = run(lab, error, env)
    assert result.each("settings") == [{}]
    assert reason in result.err
