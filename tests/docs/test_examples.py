"""The manual's examples are real, its links lead somewhere, and the schema agrees with the parser."""

import json
import re
import shlex
import textwrap

import jsonschema
import pytest
import typer.main
import yaml

from launcher import __version__
from launcher.cli.app import VERBS, _build
from launcher.cli.run_options import FLAGS
from launcher.ladder.declarations import BINDING_KEYS
from launcher.ladder.load import PRESETS, parse_ladder
from launcher.ladder.rungs import RUNG_KEYS
from launcher.ladder.sections import TOP_KEYS
from launcher.model.failure import Strength
from launcher.remedies.table import REMEDIES
from tests.lab import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTES = [ROOT / "CHANGELOG.md", *sorted([*ROOT.glob("tests/**/README.md"), *ROOT.glob("launcher/**/*.md")])]
MANUAL = "".join(page.read_text("utf-8") for page in PAGES)
EXAMPLES = {
    f"{page.name}-{number}": textwrap.dedent(text)
    for page in PAGES
    for number, text in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text("utf-8"), re.DOTALL), 1)
}
LADDERS = EXAMPLES | {path.name: path.read_text("utf-8") for path in sorted(PRESETS.glob("*.yaml"))}
SCHEMA = json.loads((PRESETS / "ladder.schema.json").read_text("utf-8"))


def as_an_editor_reads_it(text):
    """Editors use YAML 1.2, in which `on` is a word."""
    return yaml.safe_load(re.sub(r"\bon:", '"on":', text))


@pytest.mark.parametrize("text", LADDERS.values(), ids=LADDERS)
def test_it_loads_and_fits_the_schema(text):
    assert parse_ladder(text, "example", ROOT).rungs
    jsonschema.validate(as_an_editor_reads_it(text), SCHEMA)


def test_the_first_example_rescues_a_job_as_described(lab):
    lab.ladder(EXAMPLES["ladder.md-1"])
    job = lab.job("print(*sys.argv[1:]); sys.exit([CUDNN, OOM, OOM, 0][ATTEMPT - 1])")
    result = lab.run("--", *job, "--batch-size", 32, "--image-size", 512)
    assert result.out.splitlines()[-1] == "--batch-size 8 --image-size 256"
    assert result.each("settings")[-1] == {"memory_fraction": 0.8, "batch_size": 8, "input_scale": 0.5}


def test_the_schema_has_the_parsers_keys():
    definitions = SCHEMA["definitions"]
    assert set(SCHEMA["properties"]) == set(TOP_KEYS)
    assert set(definitions["rung"]["properties"]) == {*RUNG_KEYS, *REMEDIES}
    assert set(definitions["binding"]["properties"]) == set(BINDING_KEYS)
    assert definitions["signature"]["properties"]["strength"]["enum"] == [each.value for each in Strength]


@pytest.mark.parametrize(
    "text", ["ladder: [{memory_fraction: 80}]", "hang_grase: 5s", "knobs: {a: {file: b}}"]
)
def test_the_schema_marks_mistakes(text):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(text), SCHEMA)


def options_by_verb(command, verb=()):
    found = {verb: {name for each in command.params if not each.hidden for name in each.opts if "--" in name}}
    for name, inner in getattr(command, "commands", {}).items():
        found |= {} if inner.hidden else options_by_verb(inner, (*verb, name))
    return found


OPTIONS = options_by_verb(typer.main.get_command(_build(VERBS)))
OPTIONS[()] |= {name for name, flag in FLAGS.items() if flag.help}


def test_every_key_and_flag_is_in_the_manual():
    names = [*TOP_KEYS, *RUNG_KEYS, *REMEDIES, *BINDING_KEYS]
    flags = set().union(*OPTIONS.values()) - {"--version", "--show-completion"}
    assert [name for name in names if f"`{name}" not in MANUAL] == []
    assert flags - set(re.findall(r"--[a-z-]+", MANUAL)) == set()


def test_each_command_has_a_real_verb_and_options():
    blocks = "".join(re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)).replace("\\\n", "")
    commands = [shlex.split(line, comments=True) for line in blocks.splitlines()]
    assert len(commands) > 20
    for program, *words in commands:
        if program != "safe-train":
            assert any((ROOT / word).is_file() for word in (program, *words)), program
            continue
        own = words[: words.index("--")] if "--" in words else words
        verb = max((each for each in OPTIONS if tuple(own[: len(each)]) == each), key=len)
        assert verb or words[0].startswith("--"), words
        assert {word.partition("=")[0] for word in own if word.startswith("--")} <= OPTIONS[verb], words


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", [*PAGES, *NOTES], ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_source_names_only_pages_that_exist():
    files = [*ROOT.glob("launcher/**/*.py"), *ROOT.glob("configs/*"), *ROOT.glob("scripts/*")]
    source = "".join(file.read_text("utf-8") for file in files if file.is_file())
    assert [page for page in re.findall(r"\bdocs/[\w-]+\.md", source) if not (ROOT / page).exists()] == []


def test_the_manual_is_short_and_the_readme_leads_to_each_page():
    assert len(MANUAL.split()) <= 15_000
    assert len(PAGES) <= 14
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text("utf-8")] == []


def test_the_changelog_begins_with_this_version():
    assert re.findall(r"^## (.*)", NOTES[0].read_text("utf-8"), re.MULTILINE)[0] == __version__
