"""A ladder means the same however it was typed or saved, and a wrong one is refused by its line."""

import pytest

from launcher.errors import UserError
from launcher.ladder.load import load_ladder, preset_names
from launcher.model.ladder import Change

PLAIN = """\
ladder:
  - memory_fraction: 0.1
  - batch_size: 8
  - batch_size: 25%
    input_scale: 0.5
hang_grace: 90s
"""
SAME = {
    "bom": PLAIN.encode("utf-8-sig"),
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "cr": PLAIN.replace("\n", "\r").encode(),
    "utf-16": PLAIN.encode("utf-16"),
    "utf-16-be": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "utf-16 unmarked": PLAIN.encode("utf-16-le"),
    "windows-1252 comment": ("# Größe \u2013 Zoë\u2019s\n" + PLAIN).encode("cp1252"),
    "no-break spaces": PLAIN.replace("  ", "\xa0\xa0").encode(),
    "document markers": f"---\n{PLAIN}...\n".encode(),
    "quoted numbers": PLAIN.replace("8", '"8"').replace("0.5", "'0.5'").encode(),
    "08": PLAIN.replace("8", "08").encode(),
    "8.0": PLAIN.replace("8", "8.0").encode(),
    "25 %": PLAIN.replace("25%", "25 %").encode(),
    "1e-1": PLAIN.replace("0.1", "1e-1").encode(),
    "shares as percentages": PLAIN.replace("0.1", "10%").replace("0.5", "50%").encode(),
    "Batch-Size": PLAIN.replace("batch_size", "Batch-Size").replace("ladder", "LADDER").encode(),
    "durations": PLAIN.replace("90s", "1 min 30 sec").encode(),
    "anchors": b"""
ladder:
  - memory_fraction: 0.1
  - &small {batch_size: 8}
  - {<<: *small, batch_size: 25%, input_scale: 0.5}
hang_grace: 90
""",
}


def load(folder, data, name="safe-train.yaml"):
    (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return load_ladder(None, folder)


def test_the_plain_form(tmp_path):
    ladder = load(tmp_path, PLAIN)
    assert [rung.changes for rung in ladder.rungs] == [
        {"memory_fraction": Change("set", 0.1)},
        {"batch_size": Change("set", 8)},
        {"batch_size": Change("percent", 25), "input_scale": Change("set", 0.5)},
    ]
    assert ladder.limits.hang_grace == 90


@pytest.mark.parametrize("data", SAME.values(), ids=SAME)
def test_other_forms_mean_the_same(tmp_path, data):
    assert load(tmp_path, data) == load(tmp_path, PLAIN)


def test_the_name_may_end_in_yml_but_not_both(tmp_path):
    short = load(tmp_path, PLAIN, "safe-train.yml")
    with pytest.raises(UserError, match="Both"):
        load(tmp_path, PLAIN)
    assert load_ladder("safe-train.yaml", tmp_path)._replace(source=short.source) == short


BOMB = "a: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)
REFUSED = {
    "tab": ("ladder:\n\t- batch_size: 8", 2, "a tab"),
    "repeated key": ("ladder:\n  - batch_size: 8\n    Batch-Size: 4", 3, "repeated"),
    "repeated section": ("ladder: []\nladder: []", 2, "repeated"),
    "unknown section": ("ladder: []\nhang_grase: 5s", 2, "Did you mean `hang_grace`?"),
    "unknown knob": ("ladder:\n  - max_stride: 16", 2, "under `knobs:` first"),
    "fraction of 80": ("ladder:\n  - memory_fraction: 80", 2, "write 0.8 or 80%"),
    "decimal comma": ("ladder:\n  - memory_fraction: 0,8", 2, "like 0.5"),
    "zero batch": ("ladder:\n  - batch_size: 0", 2, "from 1 up"),
    "zero percent": ("ladder:\n  - batch_size: 0%", 2, "leaves nothing"),
    "fractional batch": ("ladder:\n  - batch_size: 0.5", 2, "such as 50%"),
    "larger input": ("ladder:\n  - input_scale: 512", 2, "at most 1"),
    "nan": ("ladder:\n  - input_scale: .nan", 2, "at most 1"),
    "python tag": ("ladder:\n  - !!python/object/apply:os.getcwd []", 2, "tag"),
    "code fence": ("```yaml\nladder: []\n```", 1, "code fence"),
    "no space": ("ladder:\n  - batch_size:8", 2, "`batch_size: 8`"),
    "no dash": ("ladder:\n  batch_size: 8", 2, "with a dash"),
    "no heading": ("- batch_size: 8", 1, "`ladder:`"),
    "no value": ("ladder:\n  - batch_size:", 2, "no value"),
    "idle rung": ("ladder:\n  - repeat: true", 2, "changes nothing"),
    "retrying a bug": ("ladder:\n  - {batch_size: 8, when: other}", 2, "never retried"),
    "unknown kind": ("ladder:\n  - {batch_size: 8, when: [gpu_om]}", 2, "`gpu_oom`"),
    "ignored growth": ("ladder:\n  - env: {TF_FORCE_GPU_ALLOW_GROWTH: 1}", 2, "ignores"),
    "two channels": ("knobs:\n  batch_size: {flag: -b, env: B}", 2, "a list of two"),
    "file without key": ("knobs:\n  batch_size: {file: a.json}", 2, "go together"),
    "flag without dashes": ("knobs:\n  batch_size: {flag: batch}", 2, "with its dashes"),
    "windows path": ('protect: "C:\\Users\\me"', 1, "single quotes"),
    "bad regex": ("signatures:\n  - {kind: gpu_oom, regex: '('}", 2, "not valid"),
    "unknown signature": ("silence: [nothing-like-it]", 1, "no signature is named"),
    "bad duration": ("\nhang_grace: soon", 2, "not a duration"),
    "two documents": ("ladder: []\n---\nladder: []", 3, "second YAML document"),
    "control character": ("# é\nladder: []\n# \x01", 3, "control character"),
    "own alias": ("ladder: &all [*all]", 1, "no anchor"),
    "extends itself": ("extends: safe-train.yaml", 1, "circle"),
    "too deep": ("ladder: " + "[" * 30 + "]" * 30, 1, "nested more than 20"),
    "far too deep": ("ladder: " + "[" * 100_000, 1, "nested more than 20"),
    "alias bomb": (BOMB, 5, "aliases are expanded"),
}


@pytest.mark.parametrize(("text", "line", "cause"), REFUSED.values(), ids=REFUSED)
def test_refused_with_the_line_and_the_cause(tmp_path, text, line, cause):
    with pytest.raises(UserError) as refusal:
        load(tmp_path, text)
    assert refusal.value.exit_code == 125
    assert str(refusal.value).startswith(f"safe-train.yaml:{line}: ")
    assert cause in str(refusal.value)


def test_too_large(tmp_path):
    with pytest.raises(UserError, match="1 MiB"):
        load(tmp_path, "#" * 2**20 + "\n")


def test_a_file_without_rungs_has_the_default_ones(tmp_path):
    default = load_ladder("default", tmp_path)
    assert load(tmp_path, "").rungs == load(tmp_path, "stop_grace: 5s").rungs == default.rungs


def test_extends_adds_knobs_and_replaces_the_rest(tmp_path):
    (tmp_path / "базы 模型").mkdir()
    base = "extends: vision\nknobs: {input_scale: {flag: -s}}\nhang_grace: 5s\nstop_grace: 6s"
    (tmp_path / "базы 模型" / "lab.yaml").write_text(base)
    ladder = load(tmp_path, "extends: базы 模型/lab.yaml\nknobs: {batch_size: {flag: -b}}\nstop_grace: 7s")
    assert ladder.rungs == load_ladder("vision", tmp_path).rungs
    assert list(ladder.knobs) == ["input_scale", "batch_size"]
    assert (ladder.limits.hang_grace, ladder.limits.stop_grace) == (5, 7)


@pytest.mark.parametrize("name", preset_names())
def test_shipped_ladders_load(tmp_path, name):
    assert load_ladder(name, tmp_path).rungs


def test_the_default_never_touches_the_input(tmp_path):
    changed = load_ladder("default", tmp_path).changed_knobs
    assert "batch_size" in changed
    assert "input_scale" not in changed
