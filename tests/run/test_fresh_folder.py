"""A script that refuses to start among the files of an earlier attempt."""

import pytest

LADDER = "ladder: [{env: {LEAN: 1}}, {env: {LEAN: 2}}]"
STARTS = {
    "not-empty": """
        os.makedirs("logs", exist_ok=True)
        if os.listdir("logs"):
            raise OSError("Log directory is not empty.")
    """,
    "other-words": """
        if ATTEMPT == 1:
            os.mkdir("logs")
        if os.listdir("logs"):
            raise ValueError("logs is not a empty folder")
    """,
    "exists": """
        os.mkdir("logs")
    """,
}
TRAINS = """
        with open("logs/model.ckpt", "w") as file:
            file.write(str(ATTEMPT))
        if os.getenv("LEAN") != "2":
            sys.exit(OOM)
"""


@pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)
def test_the_folder_is_set_aside_and_only_one_attempt_is_spent(lab, start):
    lab.ladder(LADDER)
    lab.write("logs.attempt-1/older.txt", "of another run")
    result = lab.run("--", *lab.job(start + TRAINS))
    assert result.each("kind") == ["gpu_oom", "other", "gpu_oom", "none"], result.err
    models = {path.parent.name: path.read_text() for path in lab.folder.glob("logs*/model.ckpt")}
    assert models == {"logs.attempt-1-2": "1", "logs.attempt-3": "3", "logs": "4"}
    assert "logs.attempt-3" in result.err


def test_a_folder_with_anyone_else_s_file_stays(lab):
    lab.ladder(LADDER)
    lab.write("logs/notes.txt", "mine")
    start = """
        if os.path.exists("logs/model.ckpt"):
            raise OSError("Log directory is not empty.")
    """
    result = lab.run("--", *lab.job(start + TRAINS))
    assert result.each("kind") == ["gpu_oom", "other"]
    assert sorted(path.name for path in lab.folder.glob("logs*/*")) == ["model.ckpt", "notes.txt"]
