"""What a command and its source ask of the cards."""

import shlex

import pytest

from tests.knobs.scripts import plan_of

PARSER = "import argparse\nparser = argparse.ArgumentParser()\n"
PARSED = "\nargs = parser.parse_args()\n"
SETS = "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = "
GPU_FLAG = f"{PARSER}parser.add_argument('--gpu', default='2'){PARSED}"
SWITCH = (
    f"{PARSER}parser.add_argument('--many', action='store_true'){PARSED}if args.many:\n DataParallel(net)"
)
COUNTED = f"{PARSER}parser.add_argument('-num_gpus', type=int, default=1){PARSED}"
SPAWNS = (
    f"{COUNTED}def run(num_gpus=1):\n if num_gpus > 1:\n  mp.spawn(f, nprocs=num_gpus)\nrun(args.num_gpus)"
)
TRAIN = "python train.py"
SHELL = {"train.py": "", "run.sh": "ID=${ID:-3}\nexport CUDA_VISIBLE_DEVICES=$ID\npython train.py"}
STEPS = {
    "train.py": "",
    "run.sh": "CUDA_VISIBLE_DEVICES=1 python train.py\nCUDA_VISIBLE_DEVICES=2 python b.py",
}
ACCELERATE = {"train.py": "", "a.yaml": "gpu_ids: 1,3\nnum_processes: 2"}

# The answer is a count, `all`, the machine's cards as `=LIST`, or visible ones as `#LIST`.
CASES = [
    (SETS + "'0'", TRAIN, "=0"),
    (SETS + "'1, 3'", TRAIN, "=1,3"),
    (SETS + "''", TRAIN, "="),
    (GPU_FLAG + SETS + "args.gpu", TRAIN, "=2"),
    (GPU_FLAG + SETS + "str(args.gpu)", f"{TRAIN} --gpu 0", "=0"),
    (GPU_FLAG + SETS + "f'{args.gpu}'", f"{TRAIN} --gpu=1,2", "=1,2"),
    (SETS + "'0'", f"env CUDA_VISIBLE_DEVICES=1 {TRAIN}", "=0"),
    (SETS + "freest()", TRAIN, 1),
    ("import os\nos.environ.setdefault('CUDA_VISIBLE_DEVICES', '2')", TRAIN, 1),
    ("import os\nif debug:\n os.environ['CUDA_VISIBLE_DEVICES'] = '2'", TRAIN, 1),
    ("", f"env CUDA_VISIBLE_DEVICES=1 {TRAIN}", "=1"),
    ("", f"sh -c 'CUDA_VISIBLE_DEVICES=2 {TRAIN}'", "=2"),
    ("", f"env CUDA_VISIBLE_DEVICES={{gpus}} {TRAIN}", 1),
    (SHELL, "sh run.sh", "=3"),
    (STEPS, "sh run.sh", "=1,2"),
    (ACCELERATE, "accelerate launch --config_file a.yaml train.py", "=1,3"),
    (ACCELERATE, "accelerate launch --config_file a.yaml --gpu_ids 2 train.py", "=2"),
    ("", "deepspeed --num_gpus 2 train.py", "=0,1"),
    ("", "deepspeed --include localhost:2,3 train.py", "=2,3"),
    ("net.to('cuda:1')", TRAIN, "#1"),
    ("a.to('cuda:0')\nb.to('cuda:2')", TRAIN, "#0,2"),
    ("", f"{TRAIN} --gpu 1", "#1"),
    ("", f"{TRAIN} --device cuda:3", "#3"),
    ("", "yolo train device=0,1", "#0,1"),
    ("", "tune run --nproc_per_node 4 full_finetune_distributed --config llama", 4),
    ("", f"{TRAIN} --world-size 2", 2),
    ("", f"{TRAIN} --world-size -1", 1),
    ("", f"{TRAIN} --tensor-parallel-size 2", 2),
    ("", f"{TRAIN} --tensor-model-parallel-size 2 --pipeline-model-parallel-size 2", 4),
    ("LLM(name, tensor_parallel_size=4)", TRAIN, 4),
    ("L.Trainer(strategy='ddp')", TRAIN, "all"),
    ("L.Trainer(strategy='ddp', devices=2)", TRAIN, 2),
    ("L.Trainer(devices=[1, 2])", TRAIN, "#1,2"),
    ("L.Trainer(devices=-1)", TRAIN, "all"),
    (f"{PARSER}parser.add_argument('--n', default=1){PARSED}L.Trainer(devices=args.n)", f"{TRAIN} --n 3", 3),
    ("import jax\nMesh(jax.devices(), 'x')", TRAIN, "all"),
    ("import trimesh\nMesh(points)", TRAIN, 1),
    ("ScalingConfig(num_workers=3, use_gpu=True)", TRAIN, 3),
    ("ScalingConfig(num_workers=3)", TRAIN, 1),
    ("", "sleap-nn train trainer_config.trainer_devices=2", 2),
    ({"train.py": "", "c.yaml": "trainer_config:\n  trainer_devices: 4"}, f"{TRAIN} --config c.yaml", 4),
    (SWITCH, TRAIN, 1),
    (SWITCH, f"{TRAIN} --many", "all"),
    (SPAWNS, TRAIN, 1),
    (COUNTED + "num_gpus = int(args.num_gpus)\nif num_gpus > 1:\n data_parallel(net)", TRAIN, 1),
    (SPAWNS, f"{TRAIN} -num_gpus 2", 2),
    ("", f"docker run --rm --gpus device=2 image {TRAIN}", "=2"),
    ("", f"docker run --gpus 2 image {TRAIN}", 2),
    ("", "docker run --gpus all image torchrun --nproc-per-node 3 train.py", 3),
    ("", f"docker run --gpus all image {TRAIN}", 1),
    ("DataParallel(net)", f"apptainer exec --nv image.sif {TRAIN}", "all"),
    ("", f"podman run --device nvidia.com/gpu=1 image {TRAIN}", "=1"),
]


@pytest.mark.parametrize(("files", "command", "expected"), CASES)
def test_what_a_job_asks_for(lab, files, command, expected):
    plan = plan_of(lab, files, *shlex.split(command))
    named = plan.named_gpus
    assert ("#="[named.physical] + named.ids if named else plan.gpus or "all") == expected
    assert not [warning for warning in plan.warnings if "cards" in warning]


def test_the_summary_says_that_hidden_cards_shrink_a_trainers_batch(lab):
    lab.cards("8192", "8192", "8192")
    job = lab.job("if len(sys.argv) > 5:\n    from transformers import Trainer\n    Trainer()")
    for options, fidelity in [([], "changed"), (["--gpus", 1], "exact")]:
        record = lab.run(*options, "--", *job).record
        assert (record["fidelity"], "effective batch is 1/3 of" in record["remarks"][0]) == (fidelity, True)
    assert lab.run("--fidelity", "exact", "--", *job).each("gpus") == [["0", "1", "2"]]
    assert lab.run("--gpus", "all", "--", *job).record["remarks"] == []
    assert lab.run("--", *job, "--num-gpus", 2).record["remarks"] == []
