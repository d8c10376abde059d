import json
import sys
from pathlib import Path

import pytest

from ncu_flops.engines.ncu import installation

HEADER = """
import os, subprocess, sys, threading, time
import simulated_cupti
from ncu_flops import region
gpu = simulated_cupti.gpu()
with open("starts", "a") as file:
    file.write("x")
"""


@pytest.fixture
def run(simulate_machine, cli, tmp_path, monkeypatch):
    """The result also has `starts`, and where there is a result `json`, `codes` and `regions` by name."""
    monkeypatch.chdir(tmp_path)
    simulated = simulate_machine(monkeypatch, tmp_path)
    monkeypatch.setattr(installation, "is_ncu_expected", lambda: False)

    def run_script(script, *flags, engine=(), failure=""):
        Path("op.py").write_text(HEADER + script)
        Path("starts").write_text("")
        command = [*simulated, f"SIMULATED_FAILURE={failure}", sys.executable, "op.py"]
        done = cli("run", *engine, "--format", "json", *flags, "--", *command)
        done.starts = len(Path("starts").read_text())
        assert "Exception ignored" not in done.stderr, done.stderr
        if done.stdout:
            done.json = json.loads(done.stdout)
            done.codes = [warning["code"] for warning in done.json["warnings"]]
            done.regions = {region["name"]: region for region in done.json["regions"]}
        return done

    return run_script
