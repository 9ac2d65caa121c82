"""The manual's YAML examples are real ladders, and the schema agrees with the parser."""

import json
import re
import textwrap

import jsonschema
import pytest
import yaml

from launcher.cli.flags import FLAGS
from launcher.ladder.declarations import BINDING_KEYS
from launcher.ladder.load import PRESETS, parse_ladder
from launcher.ladder.rungs import RUNG_KEYS
from launcher.ladder.sections import TOP_KEYS
from launcher.model.failure import Strength
from launcher.remedies.table import REMEDIES
from tests.lab import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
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
    lab.ladder(EXAMPLES["README.md-1"])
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


def test_every_key_and_flag_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    names = [*TOP_KEYS, *RUNG_KEYS, *BINDING_KEYS, *(name for name, flag in FLAGS.items() if flag.help)]
    assert [name for name in names if f"`{name}" not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
