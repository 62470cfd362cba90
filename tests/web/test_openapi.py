import subprocess
import sys
from importlib.util import find_spec

from support.web import get_run_id, require_tool, run_server

CHECKS = "not_a_server_error,status_code_conformance,response_schema_conformance"


def test_schemathesis_finds_no_server_error(tmp_path):
    require_tool(find_spec("schemathesis"), "schemathesis")
    with run_server(tmp_path / "runs") as client:
        # Use an existing id, since generated ids would always return 404.
        run_id = get_run_id(client.post("/api/rank", json={}))
        (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"path.id" = "{run_id}"\n')
        command = f"run {client.base_url}/openapi.json --checks {CHECKS} --seed 1 --max-examples 8"
        command += " --phases examples,fuzzing --exclude-operation-id delete_run --no-shrink"
        process = subprocess.run(
            [sys.executable, "-m", "schemathesis.cli", *command.split()],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
    assert process.returncode == 0, process.stdout + process.stderr
    assert "passed" in process.stdout
