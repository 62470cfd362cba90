import pytest

from varweigh.errors import ConfigError
from varweigh.mcp.file_access import AllowedDirectories

OUTSIDE_MESSAGE = "outside the allowed directories"


@pytest.fixture(scope="module")
def outside_file(allowed_directory):
    """A rule file in a sibling directory whose name starts with the allowed one's."""
    directory = allowed_directory.with_name(f"{allowed_directory.name}-other")
    directory.mkdir()
    (path := directory / "other.rules").write_text("extends functional\n")
    (allowed_directory / "link.rules").symlink_to(path)
    (allowed_directory / "linked").symlink_to(directory)
    return path


@pytest.mark.parametrize("argument", ["file", "ped", "phenopacket", "panel", "rules_file"])
async def test_each_path_argument_is_confined(client, outside_file, argument):
    assert OUTSIDE_MESSAGE in await client.get_error("rank", **{argument: str(outside_file)})


@pytest.mark.parametrize(
    "template",
    ["{path}", "../{directory}/other.rules", "link.rules", "linked/other.rules", "../no"],
)
async def test_path_and_extends_are_confined(client, allowed_directory, outside_file, template):
    path = template.format(path=outside_file, directory=outside_file.parent.name)
    (allowed_directory / "child.rules").write_text(f'extends "{path}"\n')
    for name in (path, "child.rules"):
        assert OUTSIDE_MESSAGE in await client.get_error("check_rules", rules_file=name)


async def test_rule_file_extends_an_allowed_file(client, allowed_directory):
    (allowed_directory / "base.rules").write_text("extends functional\n")
    (allowed_directory / "lab.rules").write_text("extends base.rules\ndrop rule missense\n")
    (allowed_directory / "alias.rules").symlink_to("lab.rules")
    base = await client.get_reply("check_rules", rules_file="base.rules")
    reply = await client.get_reply("check_rules", rules_file="alias.rules")
    assert (reply["mistakes"], reply["rules"]) == ([], base["rules"] - 1)


@pytest.mark.parametrize("argument", ["rules_text", "gene_rules_text"])
async def test_rule_text_cannot_extend_a_file(client, outside_file, argument):
    arguments = {argument: f'extends "{outside_file}"', "clump": True}
    assert "file access is disabled" in await client.get_error("rank", **arguments)


async def test_other_arguments_are_not_paths(client, outside_file):
    (path := outside_file.with_name("list.txt")).write_text("rs874100\n")
    assert "no rule set" in await client.get_error("rank", rules=str(outside_file))
    for tool, arguments in (
        ("rank", {"inputs": [str(path)]}),
        ("query", {"path": f"{path} -> Qtl"}),
    ):
        assert "rs874100" not in (await client.send_call(tool, arguments)).content[0].text


async def test_no_file_is_readable_by_default(create_client, allowed_directory):
    client = create_client(directories=(), example=True)
    assert "--directory" in await client.get_error("rank", file=str(allowed_directory / "trio.vcf"))


@pytest.mark.parametrize(("path", "expected"), [(".", "no regular file"), ("a\0", "not a valid")])
async def test_invalid_path_gets_a_message(client, path, expected):
    assert expected in await client.get_error("rank", file=path)


def test_missing_directory_is_an_error(tmp_path):
    with pytest.raises(ConfigError, match="is not a directory"):
        AllowedDirectories([tmp_path / "missing"])
