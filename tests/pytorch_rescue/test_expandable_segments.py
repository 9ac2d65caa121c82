"""The allocator's setting. The cards are simulated."""

import pytest

from launcher.inside.safe_train_inside.frameworks.torch.segments import merged, variable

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
    ("env", "name", "after"),
    [
        ({}, OLD, ON),
        ({NEW: "max_split_size_mb:64"}, NEW, f"max_split_size_mb:64,{ON}"),
        ({OLD: "a:1", NEW: "b:2"}, OLD, f"a:1,{ON}"),
        ({OLD: "expandable_segments:False, a:[256:1,>:4],"}, OLD, f"a:[256:1,>:4],{ON}"),
    ],
)
def test_it_joins_the_settings_that_pytorch_reads(env, name, after):
    assert (variable(env), merged(env.get(name, ""))) == (name, after)


@pytest.mark.slow
def test_it_counts_the_free_memory_and_outlasts_the_scripts_own_setting(lab):
    lab.ladder("ladder: [{expandable_segments: true}]")
    _, script = lab.job(f"""
        import torch
        os.environ["{OLD}"] = "garbage_collection_threshold:0.9"
        block = lambda mib: torch.empty(mib << 20, dtype=torch.uint8, device="cuda")
        block(80)
        kept = [block(20), block(140)]
        print(os.environ["{OLD}"])
    """)
    result = lab.run("--no-hooks", "--", lab.cuda("200"), script)
    assert result.each("settings") == [{}, {"expandable_segments": True}]
    assert result.out.split() == [f"garbage_collection_threshold:0.9,{ON}"]
    assert (result.code, result.record["fidelity"]) == (0, "exact")


@pytest.mark.parametrize(
    ("error", "env", "reason"),
    [
        (ERROR.format("100.00 MiB"), {}, "612 MiB was free or unused"),
        (ERROR_OF_2_0, {}, "shows no memory that PyTorch holds unused"),
        (ERROR.format("3.50 GiB"), {NEW: ON}, "has it on already"),
    ],
)
def test_it_costs_no_attempt_where_it_cannot_help(lab, error, env, reason):
    lab.ladder("ladder: [{expandable_segments: true}]")
    result = lab.run("--no-hooks", "--", *lab.job(f"sys.exit({error!r})"), env=env)
    assert result.each("settings") == [{}]
    assert reason in lab.run("show").out
