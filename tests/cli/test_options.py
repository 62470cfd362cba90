"""The option groups of the command line, and their agreement with the option models."""

import inspect
from dataclasses import fields

import pytest
import typer

from varweigh import Mediator
from varweigh.cli.app import create_app
from varweigh.cli.options import CandidateFlags, ScoringFlags, SourceFlags, build_ranking_keywords
from varweigh.errors import ConfigError
from varweigh.mediator.blocking import run_blocking
from varweigh.schema.options import LocalCandidateOptions, LocalScoringOptions, MediatorOptions
from varweigh.schema.results import RankingOptions


def get_flags(command_name):
    command = typer.main.get_command(create_app()).commands[command_name]
    return {flag for parameter in command.params for flag in parameter.opts}


@pytest.mark.parametrize(
    ("group", "model"),
    [
        (SourceFlags, MediatorOptions),
        (ScoringFlags, LocalScoringOptions),
        (CandidateFlags, LocalCandidateOptions),
    ],
)
def test_group_has_one_flag_per_model_field(group, model):
    assert {field.name for field in fields(group)} == set(model.model_fields)


def test_models_match_python_keywords():
    assert set(MediatorOptions.model_fields) == set(inspect.signature(Mediator).parameters)
    keywords = {*LocalScoringOptions.model_fields, *LocalCandidateOptions.model_fields}
    assert keywords - set(RankingOptions.model_fields) == {
        "rules",
        "profile",
        "ped",
        "phenopacket",
        "panel",
        "candidate_rules",
        "gene_rules",
    }


def test_command_exposes_only_selected_flags():
    assert {"--top", "--refresh", "--clump-kb"} <= get_flags("rank")
    assert {"--top", "--hard"} & get_flags("explain") == {"--hard"}
    assert {"--ld", "--clump-kb"} & get_flags("plan") == {"--ld"}


def test_build_ranking_keywords_omits_unset_flags():
    keywords = build_ranking_keywords(ScoringFlags(tissue=["liver"], where=[]), CandidateFlags())
    assert keywords == {"tissue": "liver"}


def test_build_options_validates_zero():
    with pytest.raises(ConfigError, match="ld = 0"):
        CandidateFlags(ld=0.0).build_options()


def test_personal_flag_requires_consent_for_any_input():
    mediator = SourceFlags(personal=True, offline=True).open_mediator()
    with pytest.raises(ConfigError, match="--consent"):
        run_blocking(mediator.rank("rs874100"))
