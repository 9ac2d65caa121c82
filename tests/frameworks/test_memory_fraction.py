"""The cap on a card's memory, in the real frameworks. The cards are simulated."""

import re

import pytest

from tests.lab import CUDNN, JOBS, PYTHON, python_of

POOLING = [PYTHON, JOBS / "pooling.py"]


def pool_sizes(text):
    return [int(size) for size in re.findall(r"Created (?:TensorFlow )?device .*?with (\d+) MB", text)]


def run_capped(lab, python, source, env=None, options=()):
    """The first attempt fails at once, so only the capped one pays for the framework's import."""
    lab.ladder("ladder: [{memory_fraction: 0.5}]")
    lab.write("capped.py", source)
    _, script = lab.job("""
        import runpy
        sys.exit(CUDNN) if ATTEMPT == 1 else runpy.run_path("capped.py")
    """)
    result = lab.run(*options, "--", *python, script, env=env)
    assert result.code == 0, result.err
    assert result.each("settings") == [{}, {"memory_fraction": 0.5}]
    assert result.each("evidence")[0] == [CUDNN]
    return result


@pytest.mark.tensorflow
def test_growth_cures_cudnn_at_the_first_attempt(lab):
    lab.cards("4096")
    bare = lab.finish(lab.spawn(POOLING))
    assert bare.code != 0
    assert "Could not create cudnn handle" in bare.err
    result = lab.run("--", *POOLING)
    assert (result.code, result.each("settings")) == (0, [{}])
    assert "GPU:0" in result.out


@pytest.mark.tensorflow
def test_a_fraction_cures_cudnn_where_growth_does_not(lab):
    lab.cards("4096")
    result = lab.run("--", *POOLING, "--batch-size", 8, "--set-growth", "--hold", 600, 1100)
    assert result.code == 0
    assert result.each("kind")[0] == "gpu_init"
    assert result.each("settings") == [{}, {"memory_fraction": 0.65}]  # 0.8 is above TensorFlow's own limit
    assert pool_sizes(result.err)[-1] == int(0.65 * 4096) < pool_sizes(result.err)[0]
    assert result.out.startswith("pooled 8 ")


@pytest.mark.tensorflow
def test_a_larger_memory_limit_of_the_script_is_lowered(lab):
    lab.cards("4096")
    source = """
        import tensorflow as tf
        [gpu] = tf.config.list_physical_devices("GPU")
        tf.config.set_logical_device_configuration(gpu, [tf.config.LogicalDeviceConfiguration(3000)])
        tf.zeros(1)
    """
    assert pool_sizes(run_capped(lab, [PYTHON], source).err) == [2048]


@pytest.mark.tensorflow
def test_a_python_that_ignores_pythonpath_is_still_capped(lab):
    lab.cards("4096")
    [size] = pool_sizes(run_capped(lab, [PYTHON, "-I"], "import tensorflow as tf; tf.zeros(1)").err)
    assert 1900 <= size <= 2048


TF1 = {
    "session": ("tf.Session()", 2048),
    "own-config": ("c = config(0.9); tf.Session('', None, c); assert c == config(0.9)", 2048),
    "own-lower-fraction": ("tf.Session(config=config(0.25))", 1024),
    "devices-listed-first": ("tf.test.is_gpu_available(); tf.Session()", 2048),
    "eager": ("tf.enable_eager_execution(config(0.9)); tf.config.experimental_list_devices()", 2048),
}


@pytest.mark.tensorflow
@pytest.mark.parametrize(("code", "size"), TF1.values(), ids=TF1)
def test_tensorflow_1(lab, code, size):
    lab.cards("4096")
    source = f"""
        import tensorflow as tf
        def config(fraction):
            options = tf.GPUOptions(per_process_gpu_memory_fraction=fraction)
            return tf.ConfigProto(gpu_options=options, log_device_placement=True)
        {code}
    """
    result = run_capped(lab, [python_of("tf1")], source)
    assert set(pool_sizes(result.err)) == {size}
    # The rest of the script's own config is merged, not replaced.
    assert ("Device mapping" in result.out + result.err) == ("Session" in code and "config" in code)


@pytest.mark.slow
@pytest.mark.parametrize(("own", "expected"), [("", "0.5"), ("0.9", "0.5"), ("0.3", "0.3"), ("4.0", "4.0")])
def test_jax_reads_the_cap(lab, own, expected):
    source = f"""
        import os, jax
        from jaxlib import xla_client
        os.environ["XLA_CLIENT_MEM_FRACTION"] = {own!r}
        jax.devices()
        print(xla_client.generate_pjrt_gpu_plugin_options()["memory_fraction"])
    """
    assert run_capped(lab, [python_of("torch")], source).out.strip() == expected


@pytest.mark.slow
def test_pytorch_is_capped_when_it_starts_cuda(lab):
    source = """
        import torch
        def most(card):
            held = []
            try:
                while True:
                    held.append(torch.empty(20 << 20, dtype=torch.uint8, device=card))
            except torch.OutOfMemoryError:
                return 20 * len(held)
        assert not torch.cuda.is_initialized()
        print(most(0), most(1), torch.cuda.current_device())
        torch.cuda.set_per_process_memory_fraction(0.9, 1)
        torch.cuda.set_per_process_memory_fraction(0.2, device=0)
        torch.cuda.empty_cache()
        print(most(0), most(1))
    """
    python = lab.cuda("400", "400")
    assert run_capped(lab, [python], source, options=["--gpus", "all"]).out.splitlines() == [
        "200 200 0",
        "80 200",
    ]


def test_python_36_keeps_its_path_and_its_own_sitecustomize(lab):
    lab.write("site/sitecustomize.py", "MINE = True")
    source = """
        import importlib, pathlib, pkgutil, sys, sitecustomize, safe_train_inside as inside
        assert sitecustomize.MINE and not any("inside" in entry for entry in sys.path)
        for path in pathlib.Path(inside.__path__[0]).rglob("*.py"):
            compile(path.read_bytes(), str(path), "exec")
        for module in pkgutil.walk_packages(inside.__path__, "safe_train_inside."):
            try:
                importlib.import_module(module.name)
            except (ImportError, KeyError) as error:  # an adapter is loaded only with its framework
                assert module.name.endswith("libspill") or "'torch'" in str(error), (module.name, error)
        print(sys.version_info[:2])
    """
    result = run_capped(lab, [python_of("py36")], source, env={"PYTHONPATH": "site"})
    assert result.out == "(3, 6)\n"
