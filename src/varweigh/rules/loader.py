"""Loads rule sets and resolves their `extends` and `drop` statements."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from varweigh.errors import LimitError, RuleError, format_suggestion
from varweigh.rules.cache import load_cached_rule_set
from varweigh.rules.compiler.program import RuleSet
from varweigh.rules.language.grammar import RuleSyntaxError
from varweigh.rules.language.statements import (
    NAMES,
    PREMISE_KEYWORDS,
    Block,
    DiagnosticCollector,
    Statement,
    split_blocks,
)
from varweigh.schema.entity_registry import EntityRegistry
lazy from varweigh.rules.compiler.stratification import compile_rule_set

MAX_TEXT = 200_000
MAX_RULES = 1_000
MAX_LINES = 100
MAX_FILES = 10

_BUILTIN_DIRECTORY = Path(__file__).parent / "sets"
# Compilation is slower than ranking a few variants. Compiled text references no other file.
_RULE_SET_CACHE: deque[RuleSet] = deque(maxlen=8)


def list_builtin_rule_sets(catalogue: EntityRegistry | None = None) -> list[str]:
    """Return the built-in sets' names, without those that read an entity `catalogue` disables."""
    disabled_sets = {
        name
        for name, entity in (("genes", "Proximity"), ("candidates", "Candidate"))
        if catalogue and not catalogue.has_builtin(entity)
    }
    return sorted({path.stem for path in _BUILTIN_DIRECTORY.glob("*.rules")} - disabled_sets)


def load_rules(
    name_or_path: str | Path,
    catalogue: EntityRegistry | None = None,
    *,
    allow_files: bool = True,
    resolve_file: Callable[[Path], Path] = Path,
    cache_root: Path | None = None,
) -> RuleSet:
    """Load a built-in rule set by name, or a rule file unless `allow_files` is False.

    `resolve_file` receives each path before any access to it, and raises to deny the access.
    With `cache_root`, the compiled rule set is stored there for other processes.
    """
    try:
        path = _locate_rule_file(name_or_path, Path() if allow_files else None, resolve_file)
        text = _read_rule_file(path)
    except RuleSyntaxError as error:
        raise RuleError(str(error)) from None
    base_directory = path.parent if allow_files else None
    return _build_rule_set(
        text, path.stem, _format_path(path), base_directory, catalogue, resolve_file, cache_root
    )


def parse_rules(
    text: str,
    catalogue: EntityRegistry | None = None,
    name: str = "rules",
    *,
    allow_files: bool = True,
) -> RuleSet:
    """Compile the rule set `text`. If `allow_files` is False, it can extend only built-in sets."""
    return _build_rule_set(text, name, name, Path() if allow_files else None, catalogue)


def _build_rule_set(
    text: str,
    name: str,
    file: str,
    base_directory: Path | None,
    catalogue: EntityRegistry | None,
    resolve_file: Callable[[Path], Path] = Path,
    cache_root: Path | None = None,
) -> RuleSet:
    catalogue = catalogue or EntityRegistry()
    for cached in tuple(_RULE_SET_CACHE):
        if (cached.text, cached.name, cached.catalogue.declared) == (
            text,
            name,
            catalogue.declared,
        ):
            return cached
    diagnostics = DiagnosticCollector()
    blocks = _resolve_inheritance(
        text, file, base_directory, resolve_file, diagnostics, character_count=0, file_count=1
    )
    for keyword, limit in (("rule", MAX_RULES), ("line", MAX_LINES)):
        if sum(block.head.keyword == keyword for block in blocks) > limit:
            raise LimitError(f"{file} has more than {limit:,} '{keyword}' statements.")

    def compile_blocks() -> RuleSet:
        return compile_rule_set(name, blocks, catalogue, diagnostics)

    if cache_root and not diagnostics.errors:
        source = repr((name, blocks, catalogue.declared))
        rule_set = load_cached_rule_set(cache_root, file, source, compile_blocks)
    else:
        rule_set = compile_blocks()
    _RULE_SET_CACHE.append(rule_set)
    return rule_set


def _locate_rule_file(
    name: str | Path, base_directory: Path | None, resolve_file: Callable[[Path], Path]
) -> Path:
    if isinstance(name, str) and name.lower() in list_builtin_rule_sets():
        return _BUILTIN_DIRECTORY / f"{name.lower()}.rules"
    advice = format_suggestion(str(name)[:100], list_builtin_rule_sets())
    if base_directory is None:
        raise RuleSyntaxError(
            f"Unknown built-in rule set '{name}', and file access is disabled. {advice}"
        )
    try:
        path = resolve_file(base_directory / Path(name).expanduser())
        if path.is_file():
            return path
    except OSError, RuntimeError:
        pass  # `name` is not a valid path.
    raise RuleSyntaxError(f"No rule file or built-in rule set is named '{name}'. {advice}")


def _format_path(path: Path) -> str:
    return path.name if path.parent == _BUILTIN_DIRECTORY else str(path)


def _read_rule_file(path: Path) -> str:
    try:
        with path.open(encoding="utf-8") as file:
            return file.read(MAX_TEXT + 1)
    except UnicodeDecodeError:
        raise RuleSyntaxError(
            f"{path} is not UTF-8 text. Save it again as plain text in UTF-8."
        ) from None
    except OSError as error:
        raise RuleSyntaxError(f"Cannot read {path}: {error.strerror}.") from None


def _resolve_inheritance(
    text: str,
    file: str,
    base_directory: Path | None,
    resolve_file: Callable[[Path], Path],
    diagnostics: DiagnosticCollector,
    character_count: int,
    file_count: int,
) -> list[Block]:
    """Return the blocks of `text` merged with those of the rule set that it extends."""
    character_count += len(text)
    if character_count > MAX_TEXT:
        raise LimitError(f"{file}: a rule set can have at most {MAX_TEXT:,} characters.")
    local_blocks: dict[tuple[str, str], Block] = {}
    drops = []
    for block in split_blocks(text, file, diagnostics):
        if block.head.keyword == "drop":
            drops.append(block.head)
        elif (first_block := local_blocks.setdefault(block.key, block)) is not block:
            description = " ".join(block.key).strip()
            diagnostics.add(
                block.head, f"'{description}' is already defined at line {first_block.head.line}."
            )
    inherited: list[Block] = []
    if extends := local_blocks.pop(("extends", ""), None):
        with diagnostics.collect_errors(extends.head):
            if file_count == MAX_FILES:
                raise RuleSyntaxError(
                    f"'extends' is cyclic or exceeds the limit of {MAX_FILES} files."
                )
            path = _locate_rule_file(extends.head.body.strip("\"'"), base_directory, resolve_file)
            inherited = _resolve_inheritance(
                _read_rule_file(path),
                _format_path(path),
                base_directory and path.parent,
                resolve_file,
                diagnostics,
                character_count,
                file_count + 1,
            )
        if not inherited:
            diagnostics.raise_if_errors()  # Avoid cascading errors.
    return _merge_blocks(inherited, local_blocks, drops, diagnostics)


def _merge_blocks(
    inherited: list[Block],
    local_blocks: dict[tuple[str, str], Block],
    drops: list[Statement],
    diagnostics: DiagnosticCollector,
) -> list[Block]:
    merged = {block.key: block for block in inherited}
    if drops or any(keyword in ("rule", "line") for keyword, _ in local_blocks):
        merged.pop(("prior", ""), None)
    for drop in drops:
        with diagnostics.collect_errors(drop):
            _apply_drop(merged, drop)
    for key, block in local_blocks.items():
        merged[key] = _apply_override(merged[key], block) if key in merged else block
    return list(merged.values())


def _apply_override(inherited: Block, override: Block) -> Block:
    """Replace `inherited`, or update only its stated fields if `override` has no premises."""
    if override.head.keyword != "rule" or override.find_all(*PREMISE_KEYWORDS):
        return Block(
            replace(override.head, leading_text=override.head.leading_text or "\n"), override.body
        )
    if override.find_all("weigh", "then"):
        inherited.remove("expect")
    if override.find_all("weigh"):
        inherited.remove("because")  # The citation does not apply to the new weight.
    for statement in override.body:
        if statement.keyword == "expect":
            inherited.body.append(statement)
        else:
            inherited.put(statement)
    return inherited


def _apply_drop(blocks: dict[tuple[str, str], Block], drop: Statement) -> None:
    keyword, names_text = drop.match(rf"(rule|line)s?\s+({NAMES})").groups()
    for name in _split_names(names_text):
        if blocks.pop((keyword, name), None) is None:
            advice = format_suggestion(
                name, (block_name for kind, block_name in blocks if kind == keyword)
            )
            raise RuleSyntaxError(f"No inherited {keyword} '{name}' to drop. {advice}")
        for rule_name in _drop_line(blocks, name) if keyword == "line" else [name]:
            for block in blocks.values():
                _remove_from_replaces(block, rule_name)


def _drop_line(blocks: dict[tuple[str, str], Block], line: str) -> list[str]:
    """Remove all references to evidence line `line`, and return the rules that scored on it."""
    affected_rules = []
    for block in list(blocks.values()):
        prefix, includes, names_text = block.head.body.partition(" includes")
        if block.head.keyword == "line" and line in _split_names(names_text):
            remaining = ", ".join(name for name in _split_names(names_text) if name != line)
            block.head = block.head.with_body(
                f"{prefix}{includes} {remaining}" if remaining else prefix.strip()
            )
        weigh = block.find_first("weigh")
        if weigh and weigh.body.split()[:1] == [line]:
            affected_rules.append(block.name)
            block.remove("weigh", "share", "replaces", "expect")
            if not block.find_all("then"):
                del blocks[block.key]
    return affected_rules


def _remove_from_replaces(block: Block, rule: str) -> None:
    if (replaces := block.find_first("replaces")) and rule in _split_names(replaces.body):
        block.remove("replaces")
        if remaining := [name for name in _split_names(replaces.body) if name != rule]:
            block.put(replaces.with_body(", ".join(remaining)))


def _split_names(names_text: str) -> list[str]:
    return re.findall(r"\w+", names_text)
