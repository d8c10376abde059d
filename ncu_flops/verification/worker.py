"""The worker. It imports torch once, and forks a process for each solution and another for its reference.

So a solution cannot reach the reference, its outputs or the comparison, and what it breaks ends with its process.
"""

import gc
import json
import os
import shutil
import signal
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import msgspec

from ncu_flops.collect.process import Ending
from ncu_flops.engines import choice
from ncu_flops.hooks.runtime.channel import Channel
from ncu_flops.hooks.torch import pytorch_registry
from ncu_flops.verification.observer import Observer
from ncu_flops.verification.records import Case, Job, Observed, Side


def main(channel: Channel, job_path: str) -> None:
    """Nothing here may start CUDA, which a forked process could then not use."""
    job = msgspec.convert(json.loads(Path(job_path).read_bytes()), Job)
    _load_ahead(has_many=len(job.cases) > 1)
    for case in job.cases:
        (outputs := case.outputs_of_call(0).parent).mkdir(parents=True)
        # The solution goes first, so that no right answer exists yet, on disk or in the GPU's memory.
        solution = _observe(job, case, "solution", channel)
        if solution.is_loaded:
            _observe(job, case, "reference", channel)
        shutil.rmtree(outputs, ignore_errors=True)
    # Python's own exit takes half a second to unload torch.
    os._exit(0)


def _load_ahead(*, has_many: bool) -> None:
    """What each forked process would otherwise load anew."""
    choice.in_process_engine().load_ahead()
    pytorch_registry.load()
    if has_many:
        # Triton hashes its own files before it looks into its cache, which takes over half a second.
        with suppress(ImportError, AttributeError):
            import_module("triton.runtime.cache").triton_key()
    # A collection in a forked process would otherwise copy every page that holds one of torch's objects.
    gc.freeze()


def _observe(job: Job, case: Case, side: Side, channel: Channel) -> Observed:
    (folder := case.folder_of(side)).mkdir(exist_ok=True)
    Observed().save(folder)
    if not (child := os.fork()):
        try:
            os.setpgid(0, 0)
            Observer(job, case, side, channel).run()
        finally:
            # Python's own exit would wait for a solution's threads, and tearing down a dead CUDA context can hang.
            os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    observed = Observed.load(folder) or Observed()
    if not observed.is_done and not observed.error:
        observed.error = f"the process ended {Ending(status, None).describe_status()}"
        observed.save(folder)
    return observed
