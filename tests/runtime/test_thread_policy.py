"""The environment that torch's thread pool starts with."""

import os
import subprocess
import sys

import pytest

# It exits at torch's import, which is when OpenMP reads the variable.
SCRIPT = """
import os, sys

def report_policy(event, arguments):
    if event == "import" and arguments[0] == "torch":
        print(os.environ.get("OMP_WAIT_POLICY"), flush=True)
        os._exit(0)

sys.addaudithook(report_policy)
from study.cli.main import main
main()
"""


@pytest.mark.parametrize(("variables", "expected"), [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE")])
def test_idle_threads_sleep_unless_the_user_chooses_otherwise(variables, expected, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"} | variables
    command = [sys.executable, "-P", "-c", SCRIPT, "train", "360vfi", "--steps=1", "--out", tmp_path / "weights"]
    result = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
    assert result.stdout.split()[-1:] == [expected], result.stderr
