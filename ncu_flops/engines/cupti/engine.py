"""Runs a program once, with our own counting inside it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path

from ncu_flops.collect import endings
from ncu_flops.collect.engine import REPORT_NAME, Engine, Gathered, HeldByAnotherTool, Run
from ncu_flops.collect.messages import Messages, read_messages
from ncu_flops.collect.process import Ending, OutputReader, supervise
from ncu_flops.collect.request import Request
from ncu_flops.collect.steps import StepCounter
from ncu_flops.cuda import cupti_files
from ncu_flops.cuda.driver import driver_sees_no_gpu
from ncu_flops.engines.cupti.following import Follower
from ncu_flops.engines.cupti.gathering import Gathering
from ncu_flops.engines.cupti.inside.events import CountingBegan
from ncu_flops.engines.cupti.inside.library import SHARED_GPU, CuptiError, library, load_companions
from ncu_flops.hooks.runtime.environment import Counting, environment_for
from ncu_flops.model.checkup import Check, failed
from ncu_flops.model.errors import Interrupted, MachineError, NcuFlopsError, ProgramError
from ncu_flops.model.run_notes import notes_path

_INSIDE = "ncu_flops.engines.cupti.inside.lifetime"
_NOT_PYTHON = (
    "the cupti engine counts from inside Python, and this program {what}.\n"
    "To count it, pass --engine ncu, which needs Nsight Compute."
)


def has_library() -> bool:
    return bool(cupti_files.find())


class CuptiEngine(Engine):
    name = "cupti"
    levels = ("counters", "tensor", "time")
    counts_here = True

    def __str__(self) -> str:
        return "CUPTI"

    def checks(self) -> list[Check]:
        try:
            return [Check("libcupti", "ok", str(library()._name))]
        except NcuFlopsError as error:
            return [failed("libcupti", error)]

    def gather(self, run: Run) -> Gathered:
        options = run.request.hook_options(run.program)._replace(counting=_counting_for(run.request))
        channel = run.scratch / "channel"
        channel.mkdir()
        follower = Follower(channel)

        def should_stop(channel: Path) -> bool:
            follower.look()
            run.progress.update(follower.kernels, None)
            # Once something has been measured, the rest of the run still tells which work was not.
            return (follower.has_failed and not follower.has_counts) or run.should_stop(channel)

        run.progress.announce(options.scope, str(self), self.reason)
        environment, reader = environment_for(channel, options), OutputReader(run.progress.output)
        ending = supervise(run.program.command, environment, channel, reader, should_stop, run.request.timeout)
        run.progress.close()

        gathering = Gathering(read_messages(channel), run.request)
        error = _failure(ending, gathering)
        if not gathering.has_counts:
            return Gathered(
                gathering.messages,
                _why_no_counts(error or gathering.refusal, gathering, options.scope, follower.unseen),
            )
        report, notes = gathering.report_and_notes(list(run.program.command), options.scope)
        if error:
            notes.stopped_because = endings.STOP_REASONS[ending.stopped_by]
        elif follower.unseen and options.starts_on and not notes.found_regions_late:
            notes.stopped_because = f"{follower.unseen} used the GPU too, and only --engine ncu counts such a program"
        if run.keep:
            # An earlier run's report must not stay beside this run's result.
            for stale in (run.keep / REPORT_NAME, notes_path(run.keep / REPORT_NAME)):
                stale.unlink(missing_ok=True)
        return Gathered(gathering.messages, error or gathering.refusal, report, notes)

    def load_ahead(self) -> None:
        import_module(_INSIDE)
        # A failure comes again when the counting begins.
        with suppress(CuptiError):
            load_companions()

    def learn_kernels(self) -> None:
        from ncu_flops.engines.cupti.inside.lifetime import learn_code_from_now_on

        learn_code_from_now_on()

    @contextmanager
    def count_here(self, folder: str, request: Request) -> Iterator[None]:
        from ncu_flops.engines.cupti.inside.lifetime import counting_here

        with ExitStack() as counting:
            try:
                counting.enter_context(counting_here(folder, _counting_for(request)))
            except CuptiError as error:
                if error.cause == "library_in_use":
                    raise HeldByAnotherTool(str(error)) from error
                raise
            yield

    def gather_here(self, messages: Messages, request: Request) -> Gathered:
        gathering = Gathering(messages, request)
        if not gathering.has_counts:
            return Gathered(messages, gathering.failure or endings.no_kernel(request, "regions", messages))
        return Gathered(messages, gathering.failure, *gathering.report_and_notes(None, "regions"))

    def step_counter(
        self, types: Sequence[str], gpu_index: int | None, on_failure: Callable[[str], None]
    ) -> StepCounter:
        from ncu_flops.engines.cupti.steps import CuptiStepCounter

        return CuptiStepCounter(types, gpu_index, on_failure)


def _counting_for(request: Request) -> Counting:
    counting = Counting(_INSIDE, request.level != "tensor", request.types, rules_out_types=not request.all_types)
    return counting._replace(uses_counters=request.level != "time", times_if_refused=request.times_if_refused)


def _failure(ending: Ending, gathering: Gathering) -> NcuFlopsError | None:
    if ending.stopped_by == "interrupt":
        return Interrupted("interrupted. The program was ended.")
    if ending.stopped_by == "timeout":
        return ProgramError(f"timed out after {gathering.request.timeout:g} s. Raise --timeout.")
    failure, fatal = gathering.failure, (fault for fault in gathering.faults if fault.is_fatal)
    # A kernel that crashes ends the counting too, but the fault is the program's.
    has_crashed = ending.status and not ending.stopped_by and all(fault.cause == "failed" for fault in fatal)
    if failure and not has_crashed:
        return failure
    if ending.status or ending.stopped_by:
        return ProgramError(f"the program ended {ending.describe_status()}. Its output is above.")
    return endings.missed_step(gathering.request.steps, gathering.messages)


def _why_no_counts(error: NcuFlopsError | None, gathering: Gathering, scope: str, unseen: str | None) -> NcuFlopsError:
    if isinstance(error, Interrupted | MachineError):
        return error
    if driver_sees_no_gpu():
        return MachineError(endings.NO_GPU)
    for fault in gathering.faults:
        if not error or fault.cause not in ("failed", SHARED_GPU):
            return MachineError(fault.message)
    if not error and unseen:
        return MachineError(_NOT_PYTHON.format(what=f"did its work on the GPU in {unseen}"))
    if not error and not gathering.messages.events_of(CountingBegan):
        return MachineError(_NOT_PYTHON.format(what="started no Python 3.10 or newer that reads PYTHONPATH"))
    return error or endings.no_kernel(gathering.request, scope, gathering.messages)
