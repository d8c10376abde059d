import compileall
import gc
import json
import lzma
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from click.testing import CliRunner

import ncu_flops
from ncu_flops import recording
from ncu_flops.cli import main
from ncu_flops.cuda import cupti_files, driver
from ncu_flops.cuda.driver import has_gpu
from ncu_flops.engines.ncu import find_ncu
from ncu_flops.model.errors import MachineError

TESTS = Path(__file__).parent
FIXTURES = TESTS / "fixtures"
# These start many processes or a browser, or draw many charts. `-m "not slow"` leaves them out.
SLOW = (
    "tests/test_guides.py",
    "api/test_packing.py",
    "bench/*.py",
    "cli/test_full_disk.py",
    "cli/test_plot.py",
    "collect/test_run.py",
    "count/test_machine_code.py",
    "cupti/test_bench.py",
    "cupti/test_in_process.py",
    "cupti/test_operators.py",
    "cupti/test_run.py",
    "cupti/test_steps.py",
    "estimate/*.py",
    "hooks/test_generation.py",
    "hooks/test_needs.py",
    "html/*.py",
)


@cache
def why_no_gpu_tests():
    if not has_gpu():
        return "needs an NVIDIA GPU"
    try:
        find_ncu()
    except MachineError:
        return "needs ncu"
    return None


def pytest_addoption(parser):
    parser.addoption(
        "--require-browser", action="store_true", help="Fail the tests that need Chromium if it is missing."
    )


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """A GPU's counters serve one process at a time, and a few named tests end sooner without workers."""
    return 0 if config.getoption("file_or_dir", None) or not why_no_gpu_tests() else None


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: starts many processes or a browser")
    if not hasattr(config, "workerinput"):
        # Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile the package again.
        compileall.compile_dir(Path(ncu_flops.__file__).parent, quiet=2)
    if why_no_gpu_tests():
        # On a GPU machine the programs keep a user's settings.
        search_path = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), str(TESTS / "site")]
        os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(filter(None, search_path)))
        # The tests' tensors and tables are small, and idle threads spin.
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")
    gc.set_threshold(50_000)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(map(item.path.match, SLOW)):
            item.add_marker("slow")


def pytest_collection_finish():
    """No later garbage collection need walk through what the imports of torch and transformers made."""
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and why_no_gpu_tests():
        pytest.skip(why_no_gpu_tests())


@pytest.fixture(scope="session", autouse=True)
def _same_width_in_every_terminal():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "140")
        yield


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """The folder of the unpacked recordings, which scripts/record_fixtures.py makes. Do not write to it."""
    folder = tmp_path_factory.mktemp("recorded")
    for packed in (*FIXTURES.glob("*.xz"), *recording.FOLDER.glob("*.xz")):
        (folder / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
    return folder


@pytest.fixture(scope="session")
def cli():
    """Runs ncu-flops in this process. The result has exit_code, stdout and stderr."""
    runner = CliRunner()
    # click 8.1 mixes the two streams unless it is told not to. Later versions never do.
    runner.mix_stderr = False
    return lambda *words, **options: runner.invoke(main, list(map(str, words)), catch_exceptions=False, **options)


@pytest.fixture(scope="session")
def live():
    """Runs an ncu-flops command that must succeed in a process of its own, and returns its JSON."""

    def run(command, *words, **options):
        words = [sys.executable, "-m", "ncu_flops", command, "--format", "json", *map(str, words)]
        done = subprocess.run(words, capture_output=True, text=True, timeout=600, **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.fixture(scope="session")
def libcupti():
    """The path of the real library, whose host functions work without a GPU."""
    return Path(cupti_files.find() or pytest.skip("needs the package nvidia-cuda-cupti"))


@pytest.fixture(scope="session")
def simulation_path():
    """The PYTHONPATH with which another process finds the simulation and this copy of the package."""
    return os.pathsep.join(map(str, [TESTS, Path(ncu_flops.__file__).parents[1]]))


@pytest.fixture(scope="session")
def simulate_machine(libcupti, simulation_path):
    """Lets `run` in this process find a GPU, and returns the words that start a command on the simulated one."""

    def set_up(patch, folder):
        # The simulated GPU of another test run is not to be waited for.
        patch.setenv("TMPDIR", str(folder))
        patch.setattr(driver, "list_gpus", lambda: ["a GPU"])
        return ["env", f"PYTHONPATH={TESTS / 'cupti' / 'site'}:{simulation_path}"]

    return set_up


@pytest.fixture
def passes_in_new_process(libcupti, simulation_path, tmp_path):
    """Runs a script that can import the simulation, and returns its output. It must succeed, with nothing on stderr."""

    def run_script(script, *arguments):
        # The simulated GPU of another test run is not to be waited for.
        environment = os.environ | {"PYTHONPATH": simulation_path, "TMPDIR": str(tmp_path)}
        command = [sys.executable, "-c", script, *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    return run_script
