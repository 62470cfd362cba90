"""A templated source whose definition ships as a TOML file."""

import tomllib
from pathlib import Path
from typing import ClassVar

from varweigh.wrappers.runtime.web import WebSettings
from varweigh.wrappers.source import Environment
from varweigh.wrappers.templated.config import HttpSourceConfig
from varweigh.wrappers.templated.source import TemplatedSource


class BundledService(TemplatedSource):
    """Reads its definition from `definition_path`. Users can override only `WebSettings`."""

    settings_model = WebSettings
    definition_path: ClassVar[Path]

    def __init__(self, name: str, settings: WebSettings, environment: Environment) -> None:
        definition = tomllib.loads(self.definition_path.read_text(encoding="utf-8"))
        overrides = settings.model_dump(include=set(WebSettings.model_fields), exclude_none=True)
        super().__init__(name, HttpSourceConfig.model_validate(definition | overrides), environment)
