import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import ncu_flops
from ncu_flops.cuda import cupti_files, driver
from ncu_flops.engines.ncu import installation

SEARCH_PATH = os.pathsep.join(map(str, [Path(__file__).parents[1], Path(ncu_flops.__file__).parents[1]]))
SITE = Path(__file__).with_name("site")
HEADER = """
import os, subprocess, sys, threading, time
import simulated_cupti
from ncu_flops import region
gpu = simulated_cupti.gpu()
with open("starts", "a") as file:
    file.write("x")
"""


@pytest.fixture(scope="session")
def libcupti():
    """The path of the real library, whose host functions work without a GPU."""
    return Path(cupti_files.find() or pytest.skip("needs the package nvidia-cuda-cupti"))


@pytest.fixture
def passes_in_new_process(libcupti, tmp_path):
    """Runs a script that can import the simulation. It must succeed, with nothing on stderr."""

    def run_script(script, *arguments):
        # The simulated GPU of another test run is not to be waited for.
        environment = os.environ | {"PYTHONPATH": SEARCH_PATH, "TMPDIR": str(tmp_path)}
        command = [sys.executable, "-c", script, *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr

    return run_script


@pytest.fixture
def run(libcupti, cli, tmp_path, monkeypatch):
    """The result also has `starts`, and where there is a result `json`, `codes` and `regions` by name."""
    monkeypatch.chdir(tmp_path)
    # The simulated GPU of another test run is not to be waited for.
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(driver, "list_gpus", lambda: ["a GPU"])
    monkeypatch.setattr(installation, "is_ncu_expected", lambda: False)

    def run_script(script, *flags, engine=(), failure=""):
        Path("op.py").write_text(HEADER + script)
        Path("starts").write_text("")
        variables = [f"PYTHONPATH={SITE}:{SEARCH_PATH}", f"SIMULATED_FAILURE={failure}"]
        done = cli("run", *engine, "--format", "json", *flags, "--", "env", *variables, sys.executable, "op.py")
        done.starts = len(Path("starts").read_text())
        assert "Exception ignored" not in done.stderr, done.stderr
        if done.stdout:
            done.json = json.loads(done.stdout)
            done.codes = [warning["code"] for warning in done.json["warnings"]]
            done.regions = {region["name"]: region for region in done.json["regions"]}
        return done

    return run_script
