"""All that discovery takes from a script's source."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from launcher.command.files import resolved
from launcher.command.program import Program
from launcher.discovery.names import hints_at_batch, is_accumulation
from launcher.discovery.option import Option, Position
from launcher.discovery.setting import Interest, Origin, Setting, Use
from launcher.discovery.source.cards import CardValue, batch_per_gpu, card_values, splitters
from launcher.discovery.source.module import Module
from launcher.discovery.source.options import Definition, definitions
from launcher.discovery.source.project import Project
from launcher.discovery.source.sites import Kind, Site
from launcher.discovery.source.suppliers import Suppliers
from launcher.discovery.source.syntax import (
    argument,
    callee,
    dotted,
    last_name,
    names_in,
    number,
    string,
    variable_read,
)
from launcher.discovery.source.tracing import Tracer
from launcher.settings.places import Variable

# transformers.TrainingArguments is a dataclass of the library, and its parser makes these flags.
_TRAINING_ARGUMENTS = {
    "per_device_train_batch_size": "8",
    "per_device_eval_batch_size": "8",
    "gradient_accumulation_steps": "1",
}


_LOADS_CONFIG = re.compile(r"yaml|json|toml|conf", re.IGNORECASE)
_CARD_COUNT = re.compile(
    r"world_?size|gpus|replicas|device_count|(num|n)_?(devices|processes|gpu)", re.IGNORECASE
)


@dataclass(frozen=True)
class Traits:
    card_values: tuple[CardValue, ...] = ()
    batch_per_gpu: str = ""  # the sign that its effective batch grows with the cards that it sees
    splits_batch: bool = False  # among its cards
    loads_config: bool = False
    derives_accumulation: bool = False  # from the batch, so that setting both would count twice


def traits_of(project: Project) -> Traits:
    return Traits(
        card_values=tuple(card_values(project)),
        batch_per_gpu=batch_per_gpu(project),
        splits_batch=bool(splitters(project)) or _divides_batch(project),
        loads_config=any(
            _LOADS_CONFIG.search(".".join(dotted(call.func)))
            for _, call in project.calls_of("load", "safe_load", "fromfile")
        ),
        derives_accumulation=_derives_accumulation(project),
    )


def _divisions(nodes: Iterator[ast.AST]) -> Iterator[ast.BinOp]:
    return (
        n for n in nodes if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Div | ast.FloorDiv | ast.Mod)
    )


def _divides_batch(project: Project) -> bool:
    return any(
        hints_at_batch(last_name(node.left)) and _CARD_COUNT.search(names_in(node.right))
        for node in _divisions(node for _, node in project.nodes)
    )


def _derives_accumulation(project: Project) -> bool:
    """Also if it takes the batch for the whole, and divides that by the accumulation."""
    sites = [site for name in project.sites if is_accumulation(name) for site in project.sites[name]]
    derived = (node for site in sites for node in _divisions(ast.walk(site.value)))
    return any(hints_at_batch(names_in(node)) for node in derived) or any(
        hints_at_batch(last_name(node.left))
        and re.search(r"size|bs", last_name(node.left).lower())
        and any(map(is_accumulation, names_in(node.right).split()))
        for node in _divisions(node for _, node in project.nodes)
    )


class Reading:
    def __init__(self, script: Path, program: Program, folder: Path, env: Mapping[str, str]) -> None:
        """Raises BadSource."""
        self._program = program
        self.project = Project(script, program, folder)
        self._suppliers = Suppliers(self.project)
        self.traits = traits_of(self.project)
        self.variables = list(dict.fromkeys(self._variables(env)))
        self._defaults: dict[Option, Setting] = {}
        self.options = [self._completed(each) for each in definitions(self.project, program.args)]
        self.options += self._library_options()

    @property
    def knows_every_flag(self) -> bool:
        """True only for plain argparse, where no flag is made by a loop or by a library."""
        project = self.project
        added = [call for _, call in project.calls_of("add_argument")]
        parsers = {
            site.name
            for sites in project.sites.values()
            for site in sites
            if callee(site.value) == "ArgumentParser"
        }
        reads = [module.parents[node] for name in parsers for module, node in project.reads.get(name, ())]
        return (
            bool(parsers and added)
            and all(string(argument(call, "", 0)) for call in added)
            and all(isinstance(parent, ast.Attribute) for parent in reads)
            and not project.calls_of("parse_known_args")
            and not any(argument(call, "parents") for _, call in project.calls_of("ArgumentParser"))
        )

    def uses(self, interest: Interest, outside: Sequence[Setting]) -> list[Use]:
        return Tracer(self._suppliers, outside, interest).uses()

    def default_of(self, option: Option) -> Setting | None:
        """Where the default is written, for a flag that cannot safely be added."""
        return self._defaults.get(option)

    def hydra(self) -> tuple[Path, str] | None:
        """The folder and the name of the config, if the script is a Hydra application."""
        for module, call in self.project.calls_of("main"):
            if "hydra" in dotted(call.func):
                folder = string(argument(call, "config_path", 0)) or "."
                return resolved(module.path.parent, folder), string(argument(call, "config_name", 1)) or ""
        return None

    def _completed(self, definition: Definition) -> Option:
        option, module, default = definition.option, definition.module, definition.default
        if default is None:
            return option
        site = Site(module, Kind.DEFAULT, (option.name,), default)
        tracer = Tracer(self._suppliers, self.variables, Interest(lambda _: False))
        plain = not any(isinstance(node, ast.BinOp) for node in ast.walk(default)) or number(default)
        found = {use.setting for use in tracer.origins(site)} if plain else set()
        if len(found) != 1 or (setting := found.pop()).text in (None, "None"):
            return option
        text = setting.text or ""
        if option.width != 1 and text.startswith(("(", "[")):
            text = " ".join(text[1:-1].replace(",", " ").split())
        # As the first flag it would swallow the words after it, and a list has no one spelling.
        if (option.width is None and option.position is not Position.LAST) or text.startswith(("(", "[")):
            option = replace(option, position=Position.UNSURE)
        option = replace(option, default=text)
        self._defaults[option] = replace(setting, path=(option.name,), origin=Origin.OPTION, help=option.help)
        return option

    def _library_options(self) -> Iterator[Option]:
        for module, call in self.project.calls_of("HfArgumentParser", "TrlParser"):
            # Given one JSON file and nothing else, these scripts read no flags.
            flagged = any(word.startswith("--") for word in self._program.args)
            if flagged and re.search(r"TrainingArguments|(SFT|DPO|GRPO)Config", ast.unparse(call)):
                for name, default in _TRAINING_ARGUMENTS.items():
                    own = [site.literal for site in self.project.sites_named(name) if site.kind is Kind.CLASS]
                    source = f"{module.file}:{call.lineno}"
                    yield Option(
                        (f"--{name}",), name, source=source, abbreviates=True, default=[default, *own][-1]
                    )

    def _variables(self, env: Mapping[str, str]) -> Iterator[Setting]:
        for module, node in self.project.nodes:
            if isinstance(node, ast.expr) and (name := variable_read(node)):
                default = argument(node, "default", 1) if isinstance(node, ast.Call) else None
                if isinstance(parent := module.parents[node], ast.BoolOp):
                    default = parent.values[-1]
                text = env.get(name) or (self._constant(module, default) if default else None)
                yield Setting((name,), text, Variable(name, f"{module.file}:{node.lineno}"), Origin.VARIABLE)

    def _constant(self, module: Module, node: ast.expr) -> str | None:
        sites = self._suppliers.of_name(module, node)[0] if isinstance(node, ast.Name) else []
        return sites[0].literal if len(sites) == 1 else module.literal(node)
