"""The disk cache of compiled rule files."""

import os
import pickle
import zlib

import pytest

from varweigh.errors import RuleError
from varweigh.rules import load_rules, loader
from varweigh.schema.entity_registry import EntityDefinition, EntityRegistry

RULES = "line a best\nrule first\n  when Consequence with term = missense_variant\n  weigh a +1\n"
KEY_SIZE = 32


@pytest.fixture
def load(tmp_path):
    """A function that loads a rule file as a new process would."""

    def load_without_memory_cache(path, catalogue=None, cache_root=tmp_path / "cache"):
        loader._RULE_SET_CACHE.clear()
        return load_rules(path, catalogue, cache_root=cache_root)

    return load_without_memory_cache


@pytest.fixture
def rule_file(tmp_path):
    (path := tmp_path / "lab.rules").write_text(RULES)
    return path


def get_entry(tmp_path):
    (entry,) = (tmp_path / "cache" / "rules").iterdir()
    return entry


@pytest.mark.parametrize("name", loader.list_builtin_rule_sets())
def test_cached_rule_set_equals_compiled_rule_set(load, tmp_path, name):
    compiled = load(name)
    inode = get_entry(tmp_path).stat().st_ino
    assert load(name) == compiled
    assert get_entry(tmp_path).stat().st_ino == inode


def test_edit_of_extended_file_replaces_entry(load, rule_file, tmp_path):
    (child := tmp_path / "child.rules").write_text("extends lab.rules\n")
    assert load(child).rules[0].weighing.points == 1
    rule_file.write_text(RULES.replace("+1", "+2"))
    assert load(child).rules[0].weighing.points == 2
    assert get_entry(tmp_path).is_file()


def test_entry_does_not_hide_new_errors(load, rule_file):
    catalogue = EntityRegistry({"Screen": EntityDefinition(fields={"term": "text"})})
    rule_file.write_text(RULES.replace("Consequence", "Screen"))
    assert load(rule_file, catalogue).entities == {"Screen"}
    with pytest.raises(RuleError, match="Screen"):
        load(rule_file)
    rule_file.write_text(rule_file.read_text() + "nonsense\n")
    with pytest.raises(RuleError, match="nonsense"):
        load(rule_file, catalogue)


@pytest.mark.parametrize("payload", [b"", b"damaged", zlib.compress(pickle.dumps(os.getcwd))])
def test_invalid_entry_is_rebuilt(load, rule_file, tmp_path, payload):
    compiled, entry = load(rule_file), get_entry(tmp_path)
    entry.write_bytes(content := entry.read_bytes()[:KEY_SIZE] + payload)
    assert load(rule_file) == compiled
    assert entry.read_bytes() != content


def test_unwritable_cache_is_skipped(load, rule_file):
    assert load(rule_file, cache_root=rule_file) == load(rule_file)
