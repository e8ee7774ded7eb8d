import signal
import subprocess
import sys

import psutil
import pytest

from fixtures.local_airflow import ROOT
from fixtures.services import Processes

OWNER = """
import sys, time
from pathlib import Path
from fixtures.services import Processes

logs = Path(sys.argv[1])
with Processes(logs) as processes:
    processes.start("family", "sh", "-c", "setsid sleep 600 & echo $$ $!; wait")
    print(processes.wait_for("its ids", (logs / "family.log").read_text), flush=True)
    time.sleep(600)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs setsid")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_all_that_was_started_ends_with_its_owner(tmp_path, number):
    with subprocess.Popen([sys.executable, "-c", OWNER, tmp_path], cwd=ROOT, stdout=subprocess.PIPE) as owner:
        family = [psutil.Process(int(pid)) for pid in owner.stdout.readline().split()]
        owner.send_signal(number)
    _, left = psutil.wait_procs(family, timeout=5)
    assert len(family) == 2
    assert [one for one in left if one.status() != psutil.STATUS_ZOMBIE] == []


def test_a_program_that_dies_ends_the_wait_with_its_log(tmp_path):
    with Processes(tmp_path) as processes, pytest.raises(RuntimeError, match="no such setting"):
        processes.start("server", "sh", "-c", "echo no such setting")
        processes.wait_for("the server", lambda: False)
