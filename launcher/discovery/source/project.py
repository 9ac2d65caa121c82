"""A script, the modules of its project that it imports, and which of their code can run."""

import ast
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from launcher.command.files import shown
from launcher.command.installed import find_module
from launcher.command.program import Program
from launcher.discovery.setting import Distance
from launcher.discovery.source.liveness import live_nodes
from launcher.discovery.source.module import BadSource, Module, read_source
from launcher.discovery.source.sites import Site, sites_of
from launcher.discovery.source.syntax import callee, read_path

MOST_FILES = 200
MOST_SKIMMED = 1_500_000  # characters in all
# Of text to parse, beyond the script. A tree takes some thirty times the memory of its text.
MOST_CHARACTERS = 300_000
MOST_SECONDS = 3  # for each of gathering, parsing and searching
_SMALL_FILE = 3000
_SMALL_PROJECT = 50
_CENTRAL = re.compile(r"conf|cfg|param|setting|const|opt|arg|train|main")
_IMPORT = re.compile(
    r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^()]{0,4000}\)|[^\n#;]+)", re.MULTILINE
)
_TELLING = re.compile(r"batch_?size|\.batch\(|_per_(gpu|batch)|add_argument|define_|parallel|strategy|pmap")

Found = tuple[Module, ast.AST]


class Project:
    def __init__(self, script: Path, program: Program, folder: Path) -> None:
        """Raises BadSource if the script itself cannot be read."""
        self.warnings: list[str] = []
        self._deadline = time.monotonic() + 3 * MOST_SECONDS
        self.texts, self._direct = _gather(script, [*program.roots, *_package_roots(script)])
        self._is_small = (
            len(self.texts) <= _SMALL_PROJECT and sum(map(len, self.texts.values())) < MOST_SKIMMED
        )
        self.script = Module(script, folder, self.texts[script])
        self.modules = [self.script, *self._parse_others(folder)]
        parsed = {module.path for module in self.modules}
        unparsed = [_IMPORT.sub("", text) for path, text in self.texts.items() if path not in parsed]
        live = live_nodes(self.modules, unparsed, program)
        self.calls: dict[str, list[tuple[Module, ast.Call]]] = defaultdict(list)
        self.reads: dict[str, list[Found]] = defaultdict(list)
        self.sites: dict[str, list[Site]] = defaultdict(list)
        self.nodes: list[Found] = []
        for module in self.modules:
            self.nodes += [(module, node) for node in module.nodes if node in live]
            for site in sites_of(module):
                if site.value in live:
                    self.sites[site.name].append(site)
        for module, node in self.nodes:
            if isinstance(node, ast.Call):
                self.calls[callee(node)].append((module, node))
            if path := read_path(node):
                self.reads[path[-1]].append((module, node))

    def calls_of(self, *names: str) -> list[tuple[Module, ast.Call]]:
        return [call for name in names for call in self.calls.get(name, ())]

    def sites_named(self, name: str) -> list[Site]:
        """Every search comes through here, so here is where one that takes too long is ended."""
        if time.monotonic() > self._deadline:
            raise TimeoutError("it took too long")
        return self.sites.get(name, [])

    def distance(self, module: Module) -> Distance:
        if module is self.script:
            return Distance.SCRIPT
        central = module.path in self._direct and _CENTRAL.search(module.path.stem)
        return Distance.NEAR if central or self._is_small else Distance.FAR

    def _parse_others(self, folder: Path) -> Iterator[Module]:
        room = MOST_CHARACTERS
        deadline = time.monotonic() + MOST_SECONDS
        for index, (path, text) in enumerate(self.texts.items()):
            wanted = len(text) < _SMALL_FILE or _TELLING.search(text.lower()) or "conf" in path.stem
            if index and wanted and len(text) <= room and time.monotonic() < deadline:
                room -= len(text)
                try:
                    yield Module(path, folder, text)
                except BadSource as error:
                    if _TELLING.search(text.lower()):
                        self.warnings.append(f"{shown(path, folder)} was not searched for knobs: {error}.")


def _package_roots(script: Path) -> list[Path]:
    """Scripts in tools/ or inside a package often reach the project through sys.path."""
    return [folder for folder in script.parents[1:3] if folder != folder.parent]


def _gather(script: Path, roots: Sequence[Path]) -> tuple[dict[Path, str], set[Path]]:
    """The text of each module, nearest first, and those that the script itself imports."""
    texts = {script: read_source(script)}
    deadline = time.monotonic() + MOST_SECONDS
    paths, looked_up, direct = [script], set(), set[Path]()
    size = 0
    for path in paths:
        for base, parts in _imports(path, texts[path]):
            if len(paths) >= MOST_FILES or size > MOST_SKIMMED or time.monotonic() > deadline:
                return texts, direct
            if (base, parts) in looked_up:
                continue
            looked_up.add((base, parts))
            found = (find_module(root, parts) for root in ([base] if base else dict.fromkeys(roots)))
            if (module := next(filter(None, found), None)) and module not in texts:
                try:
                    texts[module] = read_source(module)
                except BadSource:
                    continue
                paths.append(module)
                size += len(texts[module])
                direct |= {module} if path is script else set()
    return texts, direct


def _imports(path: Path, text: str) -> Iterator[tuple[Path | None, tuple[str, ...]]]:
    """Each module that may be meant, with the folder of a relative import."""
    for origin, listed in _IMPORT.findall(text):
        level = len(origin) - len(origin.lstrip("."))
        base = path.parents[min(level, len(path.parents)) - 1] if level else None
        package = tuple(filter(None, origin.split(".")))
        if origin:
            yield base, package
        for name in re.findall(r"(?:^|[,(])\s*([\w.]+)", listed):
            yield base, (*package, *name.split("."))
