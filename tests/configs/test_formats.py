import codecs
import os

import pytest
import yaml

from launcher.model.job import FileEdit
from launcher.settings.configs.document import Document
from launcher.settings.configs.read import Entry, included, read_config
from launcher.settings.configs.rewrite import rewritten
from launcher.settings.configs.tree import Unreadable
from tests.configs.samples import SAMPLES

each_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


def edited(path, changes):
    lines = {entry.key: entry.line for entry in read_config(path)}
    return rewritten(
        Document.load(path), [FileEdit(path, key, lines[key], new) for key, new in changes.items()]
    )


def values(path):
    return {entry.key: entry.text for entry in read_config(path)}


@each_sample
@pytest.mark.parametrize(
    ("mark", "encoding", "newline"),
    [
        (b"", "utf-8", "\n"),
        (codecs.BOM_UTF8, "utf-8", "\r\n"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n"),
        (codecs.BOM_UTF16_BE, "utf-16-be", "\n"),
        (b"", "cp1252", "\r\n"),
        (codecs.BOM_UTF8, "cp1252", "\n"),
    ],
)
def test_only_the_value_differs_however_the_file_was_saved(write, sample, mark, encoding, newline):
    def saved(text):
        return mark + text.replace("\n", newline).encode(encoding)

    path = write(sample.name, saved(sample.text()))
    line = sample.template.partition("«32")[0].count("\n") + 1
    assert Entry(sample.batch, "32", line) in read_config(path)
    size = values(path)[sample.size].replace("480", "96").replace("640", "128")
    assert edited(path, {sample.batch: "8", sample.size: size}) == saved(sample.text("8", "96", "128"))


@pytest.mark.parametrize(
    ("name", "before", "new", "after"),
    [
        ("a.json", '{"k": "32"}', "16", '{"k": "16"}'),
        ("a.json", '{"k": 32}', "bf16", '{"k": "bf16"}'),
        ("a.json", '{"k": "a"}', 'x", "y": "\\', r'{"k": "x\", \"y\": \"\\"}'),
        ("a.json", '{"k": false}', "True", '{"k": true}'),
        ("a.json", '{"k": 1, "k": 2}', "3", '{"k": 1, "k": 3}'),
        ("a.json", '{"k": [1, 2]}', "[3]", '{"k": [3]}'),
        ("a.yaml", "k: '32'", "16", "k: '16'"),
        ("a.yaml", "k: 32", "bf16-mixed", "k: bf16-mixed"),
        ("a.yaml", "k: a", "b: c # d", 'k: "b: c # d"'),
        ("a.yaml", "k:\nj: 1", "4", "k: 4\nj: 1"),
        ("a.yaml", "k: 0.1", "1e-05", "k: 1.0e-05"),
        ("a.yaml", "k: (640, 672)", "(320, 336)", "k: (320, 336)"),
        ("a.yaml", "a: 😀\nk: 1", "2", "a: 😀\nk: 2"),
        ("a.toml", "k = 'a'", "it's", 'k = "it\'s"'),
        ("a.toml", "k = 32", "bf16", 'k = "bf16"'),
        ("a.ini", "k = 32", "bf16", "k = bf16"),
        ("a.gin", "k = 32", "bf16", 'k = "bf16"'),
        ("a.gin", "k = @a", "@b()", "k = @b()"),
        ("a.gin", "k = False", "true", "k = True"),
        ("a.pbtxt", "k: FLOAT", "HALF", "k: HALF"),
        ("a.pbtxt", 'k: "a" "b"', "c", 'k: "c"'),
        ("a.py", "k = None", "exit()", 'k = "exit()"'),
        ("a.py", "k = r'a'", "b", "k = 'b'"),
        ("a.py", "j, k = 'é', 1_024", "512", "j, k = 'é', 512"),
        ("a.py", "k = 1, 2", "(3, 4)", "k = 3, 4"),
        ("a.py", "n = 32\nk = n\nj = n", "16", "n = 32\nk = 16\nj = n"),
    ],
)
def test_a_new_value_is_spelled_as_the_format_needs(write, name, before, new, after):
    assert edited(write(name, before), {"k": new}).decode() == after


ALIASED = """
base: &base
  batch: &n 32
  lr: 1e-3
  odd: [null, "1", a b, 'x: y', 2020-01-01, !!str 5, {a: }]
  text: |
    two
    lines
  size: &size [480, 640]
train: {<<: *base, lr: 0.1}
eval: *base
both:
  <<: [{batch: 1}, *base]
width: *n
crop: *size
"""


@pytest.mark.parametrize(
    ("key", "new"),
    [
        *((key, 7) for key in ("base.batch", "train.batch", "eval.batch", "both.batch", "width")),
        ("crop", [1, 2]),
    ],
)
def test_a_yaml_value_changes_apart_from_those_that_share_its_anchor(write, key, new):
    expected = {name: yaml.safe_load(yaml.safe_dump(each)) for name, each in yaml.safe_load(ALIASED).items()}
    *section, name = key.split(".")
    (expected[section[0]] if section else expected)[name] = new
    copy = edited(write("a.yaml", ALIASED), {key: str(new)}).decode()
    assert yaml.safe_load(copy) == expected
    assert copy.count("\n") == ALIASED.count("\n")


def test_python_configs_in_their_usual_styles(write):
    source = """
class Train:
    batch: int = 4
def get_config():
    config = ConfigDict({"a": 1})
    config.data.batch = -1
    config["b"]["c"] = 0.5
    config.update(d=True)
    return dict(e=[1, 2])
loader = L(build)(batch=16, items=count(), twice=2 * 8)
n = 1
n += 1
unsure = n
"""
    assert values(write("a.py", source)) == {
        "Train.batch": "4",
        "config.a": "1",
        "config.data.batch": "-1",
        "config.b.c": "0.5",
        "config.d": "True",
        "e": "[1, 2]",
        "loader.batch": "16",
        "n": "1",
    }


@pytest.mark.parametrize("text", ['{"a": {"b": 1}}', "a { b: 1 }", "a:\n  b: 1", "[a]\nb: 1", "[a]\nb = 1"])
@pytest.mark.parametrize("name", ["job.cfg", "job.config", "job.txt"])
def test_a_vague_suffix_is_settled_by_the_content(write, name, text):
    assert values(write(name, text)) == {"a.b": "1"}


def test_a_repeated_key_is_told_apart_by_its_line(write):
    path = write("a.cfg", "[conv]\nn=1\n[conv]\nn=1\n")
    assert rewritten(Document.load(path), [FileEdit(path, "conv.n", 4, "2")]) == b"[conv]\nn=1\n[conv]\nn=2\n"
    with pytest.raises(Unreadable, match="has changed"):
        rewritten(Document.load(path), [FileEdit(path, "conv.n", 9, "2")])


@pytest.mark.parametrize(
    ("name", "text", "base"),
    [
        ("a.yaml", "_BASE_: ../base.yaml", "base.yaml"),
        ("a.yaml", "include: [../base, missing]", "base.yaml"),
        ("a.yaml", "data: !include ../base.yaml", "base.yaml"),
        ("a.json", '{"extends": "../base.json"}', "base.json"),
        ("a.py", "_base_ = ['../base.py']", "base.py"),
        ("a.py", "with read_base():\n    from ..base import *", "base.py"),
        ("a.gin", "include 'gin/base.gin'", "gin/base.gin"),
    ],
)
def test_bases(write, name, text, base):
    base = write(base, "")
    assert included(write(f"runs/{name}", text)) == [base]


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{\n"a": 1 "b"}', "a.json:2: expected `,`"),
        ("a.json", "[" * 10**5, "nested more than"),
        ("a.json", " " * 2**21, "larger than"),
        ("a.json", codecs.BOM_UTF16_LE + b"{", "not readable as text"),
        ("a.yaml", "a:\n\tb: 1", "a.yaml:2: not valid YAML"),
        ("a.yaml", "a: \0", "control character"),
        ("a.yaml", "a: &a [*a]", "names no anchor"),
        ("a.yaml", "[" * 10**5, "nested more than|nesting depth"),
        ("a.yaml", LAUGHS, "more than 100,000 values"),
        ("a.toml", "a = " + "{b = " * 10**4, "nested more than"),
        ("a.gin", "a = " + "(" * 10**5, "nested more than"),
        ("a.pbtxt", "a {" * 10**5, "nested more than"),
        ("a.ini", f"[{'a' * 10**5}]", "a key of more than"),
        ("a.py", "a = 1\nprint 'a'", "a.py:2: not valid Python 3"),
        ("a.py", "a = " + "-" * 10**5 + "1", "not valid Python 3|nested too deep"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_is_named(write, name, text, message):
    path = write(name, text)
    with pytest.raises(Unreadable, match=message):
        read_config(path)
    assert included(path) == []


def test_a_pipe_is_left_to_the_job(tmp_path):
    os.mkfifo(tmp_path / "a.json")
    with pytest.raises(Unreadable, match="not a regular file"):
        read_config(tmp_path / "a.json")
