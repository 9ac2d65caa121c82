"""The `file:` binding, from the ladder to what the job reads."""

import json
import os
import signal

import pytest

from tests.configs.samples import SAMPLES
from tests.lab import PYTHON, eventually, python_of

pytestmark = pytest.mark.slow

LADDER = "knobs: {batch_size: {file: %s, key: batch}}\nladder: [{batch_size: 8}]"
FAIL_ONCE = "\nsys.exit(OOM if ATTEMPT == 1 else 0)"
JSON = '{"batch": 32, "width": 32}'


def files(lab):
    return {path: path.read_bytes() for path in lab.folder.rglob("*") if path.is_file()}


def copies(lab):
    return list(lab.folder.rglob(".safe-train-*"))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_every_format_reaches_the_job_with_its_decoys_unchanged(lab, sample):
    name = f"my configs ü/{sample.name}"
    lab.write(name, sample.text())
    lab.ladder(f"""
        knobs:
          batch_size: {{file: {name}, key: {sample.batch}}}
          input_scale: {{file: {name}, key: {sample.size}, multiple_of: 32}}
        ladder: [{{batch_size: 25%, input_scale: 0.5}}]
    """)
    job = lab.job("print(json.dumps(open(sys.argv[1], encoding='utf-8').read()))" + FAIL_ONCE)
    before = files(lab)
    result = lab.run("--", *job, name)
    assert [*map(json.loads, result.out.splitlines())] == [sample.text(), sample.text("8", "224", "320")]
    assert f"{sample.batch} 32 -> 8" in result.err
    assert files(lab) == before


@pytest.mark.parametrize("word", ["c/job.json", "--config=c/job.json", "config=./c/../c/job.json"])
def test_the_command_names_a_hidden_sibling_as_private_as_the_original(lab, word):
    lab.write("c/job.json", JSON).chmod(0o600)
    lab.ladder(LADDER % "c/job.json")
    job = lab.job("""
        path = sys.argv[1].rpartition("=")[2]
        print(sys.argv[1], oct(os.stat(path).st_mode & 0o777), "SAFE_TRAIN_INSIDE" in os.environ)
        sys.exit(OOM)
    """)
    first, second = (line.split() for line in lab.run("--no-hooks", "--", *job, word).out.splitlines())
    assert first[0] == word
    assert second[0].startswith(word.removesuffix("job.json") + ".safe-train-")
    assert second[0].endswith("-job.json")
    assert second[1:] == ["0o600", "False"]
    assert not copies(lab)


@pytest.mark.parametrize(
    "reading",
    [
        "open('job.json').read()",
        "open(file=os.path.abspath('job.json').encode(), mode='rb').read()",
        "__import__('pathlib').Path('job.json').read_text()",
        "__import__('codecs').open('job.json', encoding='utf-8').read()",
        "type('Reader', (), {'open': open})().open('job.json').read()",
        "__import__('pickle').loads(__import__('pickle').dumps(open))('job.json').read()",
        "subprocess.check_output([sys.executable, '-c', 'print(open(\"job.json\").read())'])",
    ],
)
def test_a_script_that_opens_its_config_itself(lab, reading):
    lab.write("job.json", JSON)
    lab.write("other/job.json", JSON)
    lab.ladder(LADDER % "job.json")
    job = lab.job(f"print(json.loads({reading}), json.load(open('other/job.json'))['batch'])" + FAIL_ONCE)
    assert lab.run("--", *job).out.splitlines()[1] == "{'batch': 8, 'width': 32} 32"


@pytest.mark.parametrize("environment", ["main", "py36"])
def test_an_imported_config_leaves_its_bytecode_alone(lab, environment):
    lab.write("settings/small.py", "batch = 32\nwidth = 32\n")
    lab.ladder(LADDER % "settings/small.py")
    script = lab.job("""
        import importlib, pathlib, runpy
        config = importlib.import_module(sys.argv[1][:-3].replace("/", "."))
        print(config.batch, config.width, os.path.relpath(config.__file__), end=" ")
        print(runpy.run_path(sys.argv[1])["batch"], pathlib.Path(sys.argv[1]).read_text().split()[2])
        sys.exit(OOM if ATTEMPT == 1 else 0)
    """)[1]
    command = [python_of(environment), script, "settings/small.py"]
    lab.env.pop("PYTHONDONTWRITEBYTECODE", None)
    result = lab.run("--", *command)
    assert result.out.splitlines() == ["32 32 settings/small.py 32 32", "8 32 settings/small.py 8 8"]
    assert list(lab.folder.glob("settings/__pycache__/small*"))
    assert lab.finish(lab.spawn(command)).out.startswith("32 32")


def test_a_config_loaded_by_its_path_leaves_no_bytecode_of_the_copy(lab):
    lab.write("small.py", "batch = 32\n")
    lab.ladder(LADDER % "small.py")
    lab.env.pop("PYTHONDONTWRITEBYTECODE", None)
    job = lab.job("""
        from importlib import util
        spec = util.spec_from_file_location("config", sys.argv[1])
        spec.loader.exec_module(config := util.module_from_spec(spec))
        sys.exit(OOM if config.batch > 8 else 0)
    """)
    assert lab.run("--", *job, "small.py").each("kind") == ["gpu_oom", "none"]
    assert not copies(lab)


def test_outputs_that_are_named_after_the_config_keep_their_name(lab):
    lab.write("c/small.json", JSON)
    lab.write("tools/naming.py", "import os\ndef name(path): return os.path.basename(path).split('.')[0]")
    lab.ladder(LADDER % "c/small.json")
    job = lab.job("""
        from tools import naming
        with open(sys.argv[1]) as file:
            print(naming.name(sys.argv[1]), file.name, json.load(file)["batch"])
        sys.exit(OOM if ATTEMPT == 1 else 0)
    """)
    assert lab.run("--", *job, "c/small.json").out == "small c/small.json 32\nsmall c/small.json 8\n"


def test_a_python_that_shuts_out_hooks_is_given_the_copy(lab):
    lab.write("job.json", JSON)
    lab.ladder(LADDER % "job.json")
    _, script = lab.job("os.path.basename('a'); print(json.load(open(sys.argv[1]))['batch'])" + FAIL_ONCE)
    assert lab.run("--", PYTHON, "-I", script, "job.json").out == "32\n8\n"


def test_a_key_is_found_in_the_base_that_the_config_inherits(lab):
    lab.write("base.json", JSON)
    lab.write("runs/job.json", '{"_BASE_": "../base.json"}')
    lab.ladder(LADDER % '"*.json"')
    job = lab.job("""
        base = os.path.join(os.path.dirname(sys.argv[1]), json.load(open(sys.argv[1]))["_BASE_"])
        sys.exit(OOM if json.load(open(base))["batch"] > 8 else 0)
    """)
    result = lab.run("--", *job, "runs/job.json")
    assert result.code == 0
    assert "base.json:1 batch 32 -> 8" in result.err


def test_writing_goes_to_the_users_file_and_is_pointed_out(lab):
    path = lab.write("job.json", JSON)
    lab.ladder(LADDER % "job.json")
    job = lab.job("""
        if ATTEMPT == 1:
            sys.exit(OOM)
        print(open("job.json").read(), open("job.json", "r+").read())
        time.sleep(0.02)
        with open("job.json", "w") as file:
            file.write("mine")
        print(open("job.json").read())
    """)
    result = lab.run("--", *job)
    assert result.out.splitlines() == [f"{JSON.replace('32', '8', 1)} {JSON}", "mine"]
    assert path.read_text() == "mine"
    assert "The job itself writes to" in result.err


@pytest.mark.parametrize("program", ["python", "shell"])
def test_includes_still_work_where_no_sibling_can_be_made(lab, program):
    # Permissions do not stop root, but no folder takes a name longer than this.
    name = f"c/runs/{'j' * 245}.json"
    lab.write(name, JSON)
    lab.write("c/runs/near", "near")
    lab.write("c/far", "far")
    lab.ladder(LADDER % name)
    job = lab.job("""
        folder = os.path.dirname(sys.argv[1])
        near, far = open(folder + "/near").read(), open(folder + "/../far").read()
        print(json.load(open(sys.argv[1]))["batch"], near, far, os.path.isabs(sys.argv[1]))
        sys.exit(OOM if ATTEMPT == 1 else 0)
    """)
    command = job if program == "python" else ["sh", "-c", f'"{PYTHON}" -I train.py "$0"']
    before = files(lab)
    assert lab.run("--", *command, name).out.splitlines()[1] == f"8 near far {program == 'shell'}"
    assert files(lab) == before
    assert not list(lab.home.rglob("safe-train-config-*"))


def test_the_copy_of_a_killed_launcher_is_removed_later_but_never_a_live_one(lab):
    lab.write("job.json", JSON)
    lab.ladder(LADDER % "job.json")
    job = lab.job("""
        if ATTEMPT == 1:
            sys.exit(OOM)
        announce(sys.argv[2], sys.argv[1])
        if sys.argv[2] != "last":
            await_file("never")
    """)
    killed, _ = (lab.start("--no-hooks", "--", *job, "job.json", name) for name in ("killed", "live"))
    stale, live = (lab.folder / lab.wait_for(name) for name in ("killed", "live"))
    output = lab.write(f"{stale.name}.log", "a result")
    foreign = lab.write(f".safe-train-00000000-{killed.pid}-000000-job.json", "another machine's")
    os.utime(lab.write(".safe-train-00000000-1-000000-job.json", "another machine's, long ago"), (0, 0))
    os.kill(killed.pid, signal.SIGKILL)
    eventually(lambda: killed.poll() is not None)
    assert stale.exists()
    assert lab.run("--", *job, "job.json", "last").code == 0
    assert set(copies(lab)) == {live, output, foreign}


def test_an_interrupted_run_removes_its_copy(lab):
    lab.write("job.json", JSON)
    lab.ladder(LADDER % "job.json")
    job = lab.job("sys.exit(OOM) if ATTEMPT == 1 else announce('ready'); await_file('never')")
    launcher = lab.start("--", *job, "job.json")
    lab.wait_for("ready")
    assert copies(lab)
    launcher.terminate()
    assert lab.finish(launcher).record["status"] == "interrupted"
    assert not copies(lab)


def test_a_config_that_was_edited_meanwhile_is_followed_or_refused(lab):
    lab.ladder(LADDER % "job.json")
    job = lab.job("print(open(sys.argv[1]).read()); announce('job.json', sys.argv[2])" + FAIL_ONCE)
    lab.write("job.json", JSON)
    assert '\n\n{"batch": 8}' in lab.run("--", *job, "job.json", '\n\n{"batch": 32}').out
    result = lab.run("--", *job, "job.json", "{}")
    assert (result.code, result.record["status"]) == (125, "failed")
    assert "job.json: it has changed since the run began" in result.err


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("{file: job.json, key: batch}", "Did you mean `train.batch`?"),
        ("{file: job.json, key: [train.batch, train.bacth]}", "Did you mean `train.batch`?"),
        ("{file: jbo.json, key: train.batch}", "Did you mean `job.json`?"),
        ("{file: '*.toml', key: train.batch}", "the command names no file like `*.toml`"),
        ("{file: bad.json, key: train.batch}", "bad.json:2: expected a value"),
    ],
)
def test_a_binding_that_matches_nothing_is_refused_before_the_first_attempt(lab, binding, message):
    lab.write("job.json", '{"train": {"batch": 32}}')
    lab.write("bad.json", '{\n"train": }')
    lab.ladder(f"ladder: [{{batch_size: 8}}]\nknobs: {{batch_size: {binding}}}")
    result = lab.run("--", *lab.job("announce('ran')"), "job.json")
    assert result.code == 125
    assert "safe-train.yaml:2: " in result.err
    assert message in result.err
    assert not (lab.folder / "ran").exists()


@pytest.mark.tensorflow
@pytest.mark.parametrize("environment", ["main", "tf1"])
def test_tensorflow_reads_the_copy_through_gfile(lab, environment):
    lab.write("job.json", JSON)
    lab.ladder(LADDER % "job.json")
    _, script = lab.job("""
        if ATTEMPT == 1:
            sys.exit(OOM)
        import tensorflow as tf
        print(json.load(tf.io.gfile.GFile("job.json"))["batch"])
    """)
    assert lab.run("--", python_of(environment), script).out == "8\n"


SAVES_BACK = """
    import shutil
    config = json.load(open(sys.argv[1]))
    if config["batch"] > 8:
        sys.exit(OOM)
    os.mkdir("out")
    shutil.copy(sys.argv[1], "out")
    json.dump({**config, "best": 0.9}, open(sys.argv[1], "w"))
"""


def test_a_job_can_copy_its_config_and_save_it_back(lab):
    path = lab.write("job.json", JSON)
    lab.ladder(LADDER % "job.json")
    result = lab.run("--", *lab.job(SAVES_BACK), "job.json")
    assert json.loads((lab.folder / "out/job.json").read_text())["batch"] == 8
    assert json.loads(path.read_text())["best"] == 0.9
    [original] = lab.home.rglob("job.json")
    assert original.read_text() == JSON
    assert f"Your original is in {original}" in result.err


def test_what_is_written_to_a_hidden_copy_is_kept(lab):
    path = lab.write("job.json", JSON)
    lab.ladder(LADDER % "job.json")
    result = lab.run("--no-hooks", "--", *lab.job(SAVES_BACK), "job.json")
    [written] = lab.home.rglob("*job.json")
    assert (path.read_text(), json.loads(written.read_text())["best"]) == (JSON, 0.9)
    assert str(written) in result.err


def test_a_config_that_python_never_opens_is_named_in_the_command(lab):
    lab.write("job.json", JSON)
    lab.ladder(LADDER % "job.json")
    job = lab.job("print(json.loads(subprocess.check_output(['cat', sys.argv[1]]))['batch'])" + FAIL_ONCE)
    assert lab.run("--", *job, "job.json").out == "32\n8\n"
