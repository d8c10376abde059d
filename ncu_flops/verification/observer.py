"""Puts one model through its calls, and writes down what happens. A solution and its reference get the same calls."""

import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from ncu_flops.bench.catalog import KERNELBENCH_TOLERANCES, PRECISIONS
from ncu_flops.bench.changes import Watched, is_same, is_watchable, named_inputs
from ncu_flops.bench.events import BenchStep
from ncu_flops.bench.isolation import fill_with_noise, own_results
from ncu_flops.bench.kernelbench import Problem, run_file, trial_seeds
from ncu_flops.bench.seeding import seed
from ncu_flops.bench.snapshot import storage_key
from ncu_flops.bench.suite import choose_device, gpu_of
from ncu_flops.engines import choice
from ncu_flops.hooks.runtime.channel import Channel
from ncu_flops.hooks.runtime.regions import region
from ncu_flops.model.errors import InputError, MachineError, NcuFlopsError
from ncu_flops.model.units import shortened
from ncu_flops.timing import Trial, cuda, gpu_lock, host, registry
from ncu_flops.verification import outputs
from ncu_flops.verification.records import COUNT_REQUEST, Blame, Called, CallKind, Case, Count, Job, Observed, Side

_WARM_UP_MS, _MOST_TIMED_MS, _MOST_TIMED_CALLS = 10, 1000, 100
# Long enough for the host to queue a call, and for a thread that the call left behind to show itself.
_HOLD_BACK_MS, _SETTLE_SECONDS = 10, 0.005
# Up to this size, earlier inputs are kept, so that fresh ones have new addresses.
_MOST_KEPT_BYTES = 1 << 30
_LONGEST_LINE, _MOST_LINES = 200, 12


class Observer:
    def __init__(self, job: Job, case: Case, side: Side, channel: Channel) -> None:
        self._job, self._case, self._side, self._channel = job, case, side, channel
        self._folder, self._seen = case.folder_of(side), Observed()
        self._tolerance = KERNELBENCH_TOLERANCES[job.options.precision]
        self._inputs: list[Any] = []
        self._kept: list[torch.Tensor] = []
        self._last_outputs: list[outputs.Saved] = []

    def run(self) -> None:
        try:
            with torch.no_grad():
                self._observe()
            self._seen.is_done = True
        except BaseException as error:
            self._seen.error = _explained(error, self._case)
            self._seen.error_status = error.exit_status if isinstance(error, NcuFlopsError) else 1
        self._seen.save(self._folder)

    def _step(self, doing: str, blame: Blame = "setting") -> None:
        """Says what is to blame if this process now hangs or dies."""
        self._seen.doing, self._seen.blame = doing, blame
        self._seen.save(self._folder)
        self._channel.send(BenchStep(doing))

    def _observe(self) -> None:
        options, timer_before = self._job.options, _timer_functions()
        self._step("choosing the device")
        choice.in_process_engine().learn_kernels()
        self._device = device = choose_device(options.device)
        self._seen.device, self._seen.gpu = str(device), gpu_of(device)
        self._stream = torch.cuda.current_stream() if device.type == "cuda" else None
        if self._stream:
            self._seen.cache_bytes = torch.cuda.get_device_properties(device).L2_cache_size
        seeds = trial_seeds(options.seed, options.trials)
        self._build()
        waiting = BenchStep("waiting for another run to finish with the GPU", patience="endless")
        with gpu_lock(device, partial(self._channel.send, waiting)):
            for index, number in enumerate(seeds):
                self._make_inputs(number)
                self._call("fresh", hold_back=index % 2 == 1)
            self._refill()
            self._call("equal")
            late, after, counted = self._case.random_seeds
            self._time()
            self._seen.replaced = [name for name, now in _timer_functions().items() if now != timer_before.get(name)]
            self._make_inputs(late, in_place=True)
            self._call("late")
            self._make_inputs(after)
            self._call("after", hold_back=True)
            self._count(counted)

    def _build(self) -> None:
        options = self._job.options
        self._step("loading the problem")
        module = run_file(Path(self._case.problem), "ncu_flops_problem")
        self._problem = Problem(module, self._device, getattr(torch, str(PRECISIONS[options.precision])))
        model_class = self._problem.reference_class
        if self._side == "solution":
            self._step("loading the solution", "model")
            model_class = self._problem.solution_class(Path(self._case.solution))
        self._seen.is_loaded = True
        self._step(f"building the {self._side}", "model")
        self._model = self._problem.build(model_class, options.seed)
        self._seen.buffers = [name for name in self._tensors() if name.startswith("buffer ")]

    def _tensors(self) -> dict[str, torch.Tensor]:
        weights = {f"parameter {name}": tensor for name, tensor in self._model.named_parameters()}
        buffers = {f"buffer {name}": tensor for name, tensor in self._model.named_buffers()}
        return named_inputs(self._inputs) | weights | buffers

    def _make_inputs(self, number: int, *, in_place: bool = False) -> None:
        self._step("making the problem's inputs")
        self._seed, self._values = number, self._problem.inputs(number)
        if in_place:
            self._refill()
            return
        kept = [*self._kept, *named_inputs(self._inputs).values()]
        self._kept = kept if sum(tensor.nbytes for tensor in kept) <= _MOST_KEPT_BYTES else []
        self._inputs, kept = [], []
        self._inputs = self._problem.placed(self._values)

    def _refill(self) -> None:
        """Writes the values to the inputs' old addresses, in a way that a tensor's version does not show."""

        def refilled(old: Any, new: Any) -> Any:
            if isinstance(old, torch.Tensor) and old.shape == new.shape:
                old.data.copy_(new)
                return old
            return self._problem.placed(new)

        self._inputs = tree_map(refilled, self._inputs, self._values)

    def _forward(self) -> Any:
        return self._model(*self._inputs)

    def _call(
        self, kind: CallKind, *, hold_back: bool = False, around: AbstractContextManager[object] | None = None
    ) -> None:
        """With `hold_back`, work that is queued on another stream starts no sooner than our copy of the outputs."""
        if around is None:
            self._step(f"running the {self._side}", "model")
        watched, called = Watched(self._tensors), Called(kind)
        # Unlike KernelBench, so that a model with dropout can match.
        seed(self._seed)
        registry.synchronize(self._device)
        if hold_back and self._stream:
            cuda.hold_back(_HOLD_BACK_MS)
        with around or nullcontext():
            result = self._forward()
        if self._stream:
            torch.cuda.set_stream(self._stream)
        leaves = [leaf for leaf in tree_leaves(result) if leaf is not None]
        called.unreal = outputs.first_unreal(leaves)
        tensors = [] if called.unreal else leaves
        on_callers_stream = [tensor.clone() for tensor in tensors]
        time.sleep(_SETTLE_SECONDS)
        registry.synchronize(self._device)
        called.wrote_late = not all(map(is_same, on_callers_stream, tensors))
        called.changed = list(watched.changed())
        del on_callers_stream
        self._pass_on(called, tensors)
        self._seen.calls.append(called)
        # An output that is returned again, and not written again, is then wrong.
        state = self._storages_in_use()
        for tensor in own_results(tensors, lambda tensor: storage_key(tensor) in state):
            fill_with_noise(tensor)

    def _storages_in_use(self) -> set[object]:
        """Those of the inputs, the weights, and any state that the model keeps for its next call."""
        attributes = [value for module in self._model.modules() for value in vars(module).values()]
        tensors = [each for each in (*self._tensors().values(), *attributes) if isinstance(each, torch.Tensor)]
        return {storage_key(tensor) for tensor in tensors if is_watchable(tensor)}

    def _pass_on(self, called: Called, tensors: list[torch.Tensor]) -> None:
        """The solution's process saves its outputs, and the reference's compares them with its own."""
        number = len(self._seen.calls)
        path, taken = self._case.outputs_of_call(number), outputs.taken(tensors, whole=number == 0)
        if self._side == "solution":
            self._step("saving the outputs in the temp folder")
            outputs.save(taken, path)
            return
        if called.unreal:
            raise InputError(f"its Model returns {called.unreal}, and only tensors can be compared")
        self._step("comparing the outputs")
        if path.exists():
            outputs.compare(outputs.load(path), taken, self._tolerance, called)
            path.unlink()
        else:
            called.mismatch = "its outputs are missing"
        if called.kind == "equal":
            outputs.compare(self._last_outputs, taken, self._tolerance, with_last := Called("equal"))
            self._seen.has_state = with_last.mismatch is not None
        self._last_outputs = outputs.copied(outputs.taken(tensors, whole=False)) if called.kind == "fresh" else []

    def _time(self) -> None:
        self._step(f"timing the {self._side}", "model")
        if self._stream:
            trial = Trial(self._forward, self._device, _WARM_UP_MS, _MOST_TIMED_MS)
            self._seen.samples = cuda.with_overhangs(trial, _MOST_TIMED_CALLS)
            torch.cuda.set_stream(self._stream)
        else:
            self._seen.samples = [(ms, 0) for ms in host.host_clock(Trial(self._forward, self._device, 1, _WARM_UP_MS))]

    def _count(self, number: int) -> None:
        """It comes last, since the engine's hooks stay in the process."""
        if self._device.type != self._job.counts_on:
            self._seen.why_uncounted = f"only an NVIDIA GPU has counters, and the device is {self._device}"
            return
        self._make_inputs(number, in_place=True)
        if self._stream:
            # The engine saves and restores all the memory in use for each kernel that it replays.
            self._kept = []
            torch.cuda.empty_cache()
        try:
            self._call("counted", around=self._counting("new_data"))
            if self._side == "solution":
                self._refill()
                seed(self._seed)
                with self._counting("equal_data"):
                    self._forward()
        except MachineError as error:
            self._seen.why_uncounted = str(error)

    @contextmanager
    def _counting(self, name: Count) -> Iterator[None]:
        self._step(f"counting the {self._side}'s work", "engine")
        (folder := self._folder / name).mkdir(exist_ok=True)
        registry.synchronize(self._device)
        with choice.in_process_engine().count_here(str(folder), COUNT_REQUEST), region(self._side):
            yield
            time.sleep(_SETTLE_SECONDS)
            registry.synchronize(self._device)


def _timer_functions() -> dict[str, object]:
    """What a solution would replace to shorten its time."""
    found: dict[str, object] = {"time.perf_counter": time.perf_counter}
    found |= {f"torch.cuda.{name}": getattr(torch.cuda, name) for name in ("Event", "synchronize", "current_stream")}
    for name in ("record", "synchronize", "elapsed_time"):
        found[f"torch.cuda.Event.{name}"] = getattr(torch.cuda.Event, name, None)
    for module in (cuda, host, registry):
        found |= {f"{module.__name__}.{name}": value for name, value in vars(module).items() if callable(value)}
    return found


def _explained(error: BaseException, case: Case) -> str:
    """A few lines, with the place in the user's file. The whole traceback is printed."""
    if isinstance(error, NcuFlopsError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename in (case.problem, case.solution)]
    traceback.print_list(frames[frames.index(own[0]) :] if own else frames, sys.stderr)
    text = "".join(traceback.format_exception_only(error))
    print(text, end="", file=sys.stderr)
    lines = [shortened(line, _LONGEST_LINE) for line in text.splitlines() if line.strip()]
    if len(lines) > _MOST_LINES:
        # A compiler's errors lie among its commands and notes, and Triton's come last.
        errors = [line for line in lines[1:-3] if "error" in line.lower()]
        lines = [lines[0], *errors[: _MOST_LINES - 4], *lines[-3:]]
    place = [f"(at {Path(own[-1].filename).name}:{own[-1].lineno})"] if own else []
    return " ".join(["\n".join(lines), *place])
