import json
import shutil

import pytest

from varweigh.example import FAMILY, STATISTICS
from varweigh.mcp.file_access import AllowedDirectories
from varweigh.service.service import Service
from varweigh.service.settings import Settings


class ToolClient:
    """Calls tools through the SDK's client, which validates each reply against its schema."""

    def __init__(self, server):
        self.server = server

    async def send_call(self, tool, arguments):
        from mcp import Client

        async with Client(self.server) as client:
            return await client.call_tool(tool, arguments)

    async def get_reply(self, tool, **arguments):
        result = await self.send_call(tool, arguments)
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def get_error(self, tool, **arguments):
        result = await self.send_call(tool, arguments)
        assert result.is_error
        return result.content[0].text


@pytest.fixture(scope="module")
def allowed_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("allowed")
    shutil.copytree(FAMILY, directory, dirs_exist_ok=True)
    shutil.copy(STATISTICS, directory / "study.tsv")
    return directory


@pytest.fixture(scope="module")
def create_client(tmp_path_factory, allowed_directory):
    pytest.importorskip("mcp.server")
    from varweigh.mcp.server import create_server

    def create_tool_client(directories=(allowed_directory,), **mediator_options):
        service = Service(Settings(mediator_options, runs=tmp_path_factory.mktemp("runs")))
        return ToolClient(create_server(service, AllowedDirectories(directories)))

    return create_tool_client


@pytest.fixture(scope="module")
def client(create_client):
    return create_client(example=True)
