"""Seeded tests of the parsers: against each format's own library, and on damaged files."""

import configparser
import io
import json
import random
from pathlib import Path

import pytest
import yaml

from launcher.model.job import FileEdit
from launcher.settings.configs.document import Document
from launcher.settings.configs.rewrite import rewritten
from launcher.settings.configs.tree import Unreadable
from tests.configs.samples import SAMPLES

TEXTS = ["32", "a b", "é😀", 'q"\\', "it's", "# x", "// y", "a: [1", "{", "k = 1", "true", "two\nlines", ""]
SCRAPS = [*"[]{}()<>\"'#:=,.&*!-\\\n\r\t\0 ", "/*", '"""', "<<: ", "&a ", "*a", "---\n", "\ufeff", "\u2028"]


def random_table(rng, made, depth=0):
    table = {f"k{number}": random_value(rng, made, depth + 1) for number in range(rng.randint(1, 4))}
    made.append(table)
    return {**table, "n": rng.randint(1, 99)} if not depth else table


def random_value(rng, made, depth):
    kind = rng.randrange(7 if depth < 4 else 4)
    if kind < 4:
        return [rng.randint(1, 99), rng.randint(1, 99), rng.choice(TEXTS), rng.choice([1e-3, True])][kind]
    if kind == 4:
        return [random_table(rng, made, depth + 1) for _ in range(rng.randint(1, 2))]
    # A table that is used twice becomes an anchor and an alias in YAML.
    return rng.choice(made) if kind == 5 and made else random_table(rng, made, depth)


def integers(value, path=()):
    if type(value) is int:
        yield path, value
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from integers(inner, (*path, key))


def toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml_value(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False)


def toml_text(table, rng, prefix=""):
    nested = [key for key, value in table.items() if isinstance(value, dict | list) and rng.random() < 0.7]
    text = "".join(f"{key} = {toml_value(value)}\n" for key, value in table.items() if key not in nested)
    for key in nested:
        header, inners = (
            ("[[{}]]\n", table[key]) if isinstance(table[key], list) else ("[{}]\n", [table[key]])
        )
        text += "".join(
            header.format(prefix + key) + toml_text(each, rng, f"{prefix}{key}.") for each in inners
        )
    return text


def assignments(table, rng):
    return "".join(f"{key} = {value!r}\n" for key, value in table.items())


def run(text):
    names = {}
    exec(text, {}, names)
    return names


LIBRARIES = {
    "a.json": (
        lambda table, rng: json.dumps(table, indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5),
        json.loads,
    ),
    "a.yaml": (
        lambda table, rng: yaml.safe_dump(table, default_flow_style=rng.random() < 0.3, allow_unicode=True),
        yaml.safe_load,
    ),
    "a.toml": (toml_text, lambda text: pytest.importorskip("tomllib").loads(text)),
    "a.py": (assignments, run),
    "a.gin": (assignments, run),
}


def edit(name, text, key, new):
    return rewritten(Document(Path(name), text), [FileEdit(Path(name), key, 0, str(new))]).decode()


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_library_reads_the_copy_as_the_original_but_for_one_value(name):
    dump, load = LIBRARIES[name]
    rng = random.Random(1)
    for _ in range(60):
        table = random_table(rng, [])
        text, expected = dump(table, rng), json.loads(json.dumps(table))
        path, _ = rng.choice(list(integers(table)))
        owner = expected
        for part in path[:-1]:
            owner = owner[part]
        owner[path[-1]] = new = rng.choice(
            [100, 0.5, *(each for each in TEXTS if each not in ("32", "true"))]
        )
        assert load(edit(name, text, ".".join(map(str, path)), new)) == expected, text


def test_configparser_reads_the_copy_as_the_original_but_for_one_value():
    rng = random.Random(2)
    for _ in range(60):
        sections = {f"s{n}": {f"k{m}": rng.choice(TEXTS) for m in range(3)} | {"n": "1"} for n in range(3)}
        parser, text = (
            configparser.ConfigParser(delimiters=rng.choice([("=", ":"), (":", "=")])),
            io.StringIO(),
        )
        parser.read_dict(sections)
        parser.write(text, space_around_delimiters=rng.random() < 0.5)
        chosen = rng.choice(list(sections))
        sections[chosen]["n"] = "2"
        parser.clear()
        parser.read_string(edit("a.ini", text.getvalue(), f"{chosen}.n", 2))
        assert {name: dict(parser[name]) for name in parser.sections()} == sections


def test_protobuf_reads_the_copy_as_the_original_but_for_one_value():
    text_format = pytest.importorskip("google.protobuf.text_format")
    from google.protobuf.descriptor_pb2 import FieldDescriptorProto

    rng = random.Random(3)
    for _ in range(60):
        message = FieldDescriptorProto(name=rng.choice(TEXTS), number=32, type=1, json_name=rng.choice(TEXTS))
        message.options.uninterpreted_option.add(positive_int_value=32, double_value=-1e-9)
        style = {option: rng.random() < 0.5 for option in ("as_one_line", "pointy_brackets", "force_colon")}
        text = text_format.MessageToString(message, **style)
        message.options.uninterpreted_option[0].positive_int_value = 8
        copy = edit("a.pbtxt", text, "options.uninterpreted_option.positive_int_value", 8)
        assert text_format.Parse(copy, FieldDescriptorProto()) == message


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_a_damaged_file_is_refused_or_else_edited_as_asked(sample):
    rng, edits = random.Random(4), 0
    for _ in range(200):
        text = sample.text()
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(SCRAPS) * rng.randint(0, 1) + text[at + rng.randint(0, 3) :]
        try:
            copy = edit(sample.name, text, sample.batch, 8)
        except Unreadable:
            continue
        edits += 1
        before, after = (
            {leaf.key: leaf.text for leaf in Document(Path(sample.name), each).parsed[1]}
            for each in (text, copy)
        )
        assert after == {**before, sample.batch: "8"}, text
    assert 10 < edits < 200
