"""Generate an installable plug-in package with a source and a passing test."""

import keyword
import re
from pathlib import Path
from string import Template

from varweigh.errors import ConfigError, OutputError
from varweigh.wrappers.builtin import FILE_KINDS, SERVICES

_TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
_TEMPLATE_BY_FILE_NAME = {
    "pyproject.toml": "pyproject.toml.txt",
    "${module}.py": "source.py.txt",
    "test_${module}.py": "test_source.py.txt",
}


def create_plugin_package(name: str, parent_directory: Path) -> Path:
    """Create the package in `parent_directory/name`, and return the path of its source module."""
    words = re.split("[-_]", name)
    class_prefix = "".join(word.capitalize() for word in words)
    if not re.fullmatch("[a-z][a-z0-9]*([-_][a-z0-9]+)*", name) or keyword.iskeyword(class_prefix):
        raise ConfigError(f"Invalid source name '{name}'. Use lower-case words, as in lab-scores.")
    if name in SERVICES | FILE_KINDS:
        raise ConfigError(f"'{name}' is built in. Choose another name, such as my-{name}.")
    substitutions = {
        "name": name,
        "module": "_".join(["varweigh", *words]),
        "kind": f"{class_prefix}Source",
    }
    package_directory = parent_directory / name
    if package_directory.exists():
        raise ConfigError(f"{package_directory} already exists. Choose another name.")
    try:
        package_directory.mkdir(parents=True)
        for file_name, template in _TEMPLATE_BY_FILE_NAME.items():
            text = Template(
                (_TEMPLATE_DIRECTORY / template).read_text(encoding="utf-8")
            ).substitute(substitutions)
            (package_directory / Template(file_name).substitute(substitutions)).write_text(
                text, encoding="utf-8"
            )
    except OSError as error:
        raise OutputError(f"Cannot write {package_directory}: {error.strerror}.") from error
    return package_directory / f"{substitutions['module']}.py"
