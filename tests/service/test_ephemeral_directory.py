import signal
import subprocess
import sys
import time

import pytest

from varweigh.service.ephemeral_directory import EphemeralDirectory
from varweigh.service.run_store import RunStore

SERVER_SCRIPT = """
import sys
from varweigh.service.ephemeral_directory import EphemeralDirectory
with EphemeralDirectory(sys.argv[1]) as path:
    (path / "upload").write_text("calls")
    print("ready", flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_upload_is_deleted_when_the_process_is_killed(tmp_path, signal_number):
    command = [sys.executable, "-c", SERVER_SCRIPT, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert list(tmp_path.glob("*/upload"))
        process.send_signal(signal_number)
        process.wait()
    deadline = time.monotonic() + 30
    while any(tmp_path.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not any(tmp_path.iterdir())


def test_start_deletes_orphaned_uploads_but_not_those_of_a_running_server(tmp_path):
    (tmp_path / ".partial-orphan").mkdir()
    (tmp_path / ".partial-orphan/upload").write_text("calls")
    with EphemeralDirectory(tmp_path) as active_directory:
        RunStore(tmp_path, 1000)
        assert list(tmp_path.iterdir()) == [active_directory]
    assert not any(tmp_path.iterdir())
