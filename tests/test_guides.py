"""The commands of the README and the guides run as they are written, one after another."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
GUIDES = {path.name: path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("docs/guide-*.md"))}
# So that a guide's commands find the Python and the ncu-flops that are under test.
PRELUDE = 'python() { "$PYTHON" "$@"; }; ncu-flops() { "$PYTHON" -m ncu_flops "$@"; }; '


def follow(text, folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    lines = "".join(re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE)).splitlines()
    assert lines
    for line in lines:
        environment = os.environ | {"PYTHON": sys.executable}
        done = subprocess.run(
            ["bash", "-c", PRELUDE + line], cwd=folder, env=environment, capture_output=True, text=True, timeout=600
        )
        print(f"$ {line}\n{done.stdout}{done.stderr}")
        assert done.returncode == int(line.endswith("# exits with 1"))


@pytest.mark.gpu
@pytest.mark.parametrize("name", GUIDES)
def test_a_whole_guide(name, tmp_path):
    follow(GUIDES[name], tmp_path)


def test_the_gate_that_needs_no_gpu(tmp_path):
    follow(GUIDES["guide-ci.md"].partition("## If CI has no GPU")[2], tmp_path)


@pytest.mark.gpu
def test_the_readme(tmp_path):
    shutil.copy(ROOT / "examples/train_with_meter.py", tmp_path / "train.py")
    # What comes before its first heading installs and tests the package.
    follow((ROOT / "README.md").read_text(encoding="utf-8").partition("\n## ")[2], tmp_path)
