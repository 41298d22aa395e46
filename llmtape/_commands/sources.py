"""Whether the function behind a cassette is gone, told from the project's source text."""

import ast
import importlib.util
import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from llmtape._cassette.folder.names import safe_name
from llmtape._cassette.folder.tape_files import TapeFiles
from llmtape._config.owner import module_name

_NOT_THE_PROJECTS = {".git", "node_modules", "site-packages", "__pycache__"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
# What stands in a qualified name for code that has no name.
_UNNAMED = {"module", "lambda", "genexpr", "listcomp", "setcomp", "dictcomp"}
_MAKES_FUNCTIONS = re.compile(rb"__qualname__|(?<![\w.])exec\(")
# Only a test goes by the name that it is bound to. Any other function keeps that of its `def`.
_BINDS_NAMES = re.compile(rb"\bglobals\(\)|\bsetattr\(\w+, *[^'\" ]")
_ALSO = re.compile(r"""\balso["']?\s*[=:]\s*(\[[^\]]*\]|\([^)]*\)|.*)""")


class Sources:
    """Nothing is imported or run. In doubt, a function is still there."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()

    def is_gone(self, files: TapeFiles, function_name: str) -> bool:
        parts, splits = function_name.split("."), _splits(function_name)
        if not splits or parts[0] == "__main__":  # a notebook, or python -c
            return False
        modules = [(file, names) for module, names in splits for file in self._modules[module]]
        if any(_may_define(file, names) for file, names in modules):
            return False
        if not modules and self._is_installed(parts[0]):
            return False
        return not self._may_be_read(files, splits)

    def has_unrun_file(self, function_name: str, ran: Iterable[str]) -> bool:
        """Whether a file defines it where it entered no tape, as b/main.py may beside a/main.py.

        Files are counted, not compared, as a run may use an installed copy of the project.
        """
        entered = Counter(map(module_name, set(map(os.path.realpath, ran))))
        for module, names in _splits(function_name):
            sources = {file.resolve() for file in self._modules[module] if not self._is_copy(file)}
            if len(sources) > entered[module] and (
                sum(_may_define(file, names) for file in sources) > entered[module]
            ):
                return True
        return False

    def _is_copy(self, file: Path) -> bool:
        folders = file.relative_to(self._root).parts[:-1]
        return any(name == "build" or name.startswith(".") for name in folders)

    def _may_be_read(self, files: TapeFiles, splits: list[tuple[str, list[str]]]) -> bool:
        """By another function, through `also=` or the same `name=`."""
        stem = re.sub(r"-[0-9a-f]{8}$", "", files.stem)
        if any(word in (stem, files.stem, files.folder.name) for word in self._also_words):
            return True
        if any(_is_named_after(files, module, ".".join(names)) for module, names in splits):
            return False
        # The rest of a name may be computed, as in f"case-{number}".
        word = re.search(r"[^\W\d_]+", stem)
        return word is None or word[0] in self._text

    def _is_installed(self, package: str) -> bool:
        try:
            spec = importlib.util.find_spec(package)
        except (ImportError, ValueError):
            return True
        if spec is None or spec.origin is None:
            return False
        file = Path(spec.origin).resolve()
        return not (file.is_relative_to(self._root) and _NOT_THE_PROJECTS.isdisjoint(file.parts))

    @cached_property
    def _modules(self) -> dict[str, list[Path]]:
        modules = defaultdict(list)
        for parent, folders, files in os.walk(self._root):
            folders[:] = [name for name in folders if name not in _NOT_THE_PROJECTS]
            # Python also runs files with other suffixes, or none.
            for file in (os.path.join(parent, name) for name in files):
                if os.path.splitext(file)[1] in (".py", ".pyw", ""):
                    modules[module_name(file)].append(Path(file))
        return modules

    @cached_property
    def _text(self) -> str:
        files = [file for files in self._modules.values() for file in files if file.suffix]
        files += [self._root / "pyproject.toml", self._root / ".llmtape.toml"]
        readable = (file for file in files if file.is_file() and os.access(file, os.R_OK))
        return "\n".join(file.read_text("utf-8", "replace") for file in readable)

    @cached_property
    def _also_words(self) -> set[str]:
        """The last part of each name or path that an `also` lists."""
        entries = re.findall(r"""["']([^"'\n]+)["']""", " ".join(_ALSO.findall(self._text)))
        return {
            TapeFiles.of(Path(f"{e.rstrip('/').removesuffix('.yaml')}.yaml")).stem for e in entries
        }


def _splits(function_name: str) -> list[tuple[str, list[str]]]:
    """Each way to read it as a module and the names inside that."""
    parts = function_name.split(".")
    return [(".".join(parts[:at]), parts[at:]) for at in range(1, len(parts))]


def _is_named_after(files: TapeFiles, module: str, qualname: str) -> bool:
    """A test's folder has its file's whole path, and its stem ends in its parameters and a hash."""
    if not f".{files.folder.name}".endswith(f".{safe_name(module, case_matters=False)}"):
        return False
    with_parameters = rf"{re.escape(qualname)}_.*-[0-9a-f]{{8}}"
    return files.stem == safe_name(qualname) or bool(re.fullmatch(with_parameters, files.stem))


def _may_define(file: Path, names: list[str]) -> bool:
    try:
        source = file.read_bytes()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = ast.parse(source)
    except (OSError, SyntaxError, ValueError, RecursionError):
        return True
    is_test = names[-1].startswith("test")
    in_doubt = _MAKES_FUNCTIONS.search(source) or (is_test and _BINDS_NAMES.search(source))
    return bool(in_doubt) or _has(module, names)


def _has(scope: ast.AST, names: list[str]) -> bool:
    if not names or names[0] in _UNNAMED:
        return True
    defined = (n for n in _in_scope(scope) if isinstance(n, _DEFINITIONS) and n.name == names[0])
    return any(_has(node, names[1:]) for node in defined)


def _in_scope(scope: ast.AST) -> Iterator[ast.AST]:
    nodes = list(ast.iter_child_nodes(scope))
    for node in nodes:  # grows as it goes
        yield node
        if not isinstance(node, _DEFINITIONS):
            nodes += ast.iter_child_nodes(node)
