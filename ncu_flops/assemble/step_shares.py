"""A result's MFU and HFU at a given step time, and where that time went."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ncu_flops.assemble.model_work import NOT_THE_MODELS, model_flops
from ncu_flops.count.time_shares import BusyTime, time_shares
from ncu_flops.count.utilization import StepWork, peak_shares
from ncu_flops.formulas.built_in import is_product
from ncu_flops.model.document import STEP_TIME, Document, Pace, PeakShares, Utilization
from ncu_flops.model.grouping import group_kernels, operator_key
from ncu_flops.model.rows import Kernel, Operator, copy_fields
from ncu_flops.model.units import duration, known_sum
from ncu_flops.read.trace import kernel_names

# Kernels on several streams overlap, and a profiled kernel is a little slower. With cold caches it is much slower.
_MOST_OVER_THE_STEP, _MOST_OVER_THE_STEP_IF_COLD = 1.25, 2
_MOST_SLOWER_UNDER_LOAD = 1.25


class _Part(NamedTuple):
    """Some of a result's kernels, and how much of their work falls on one step."""

    op: Operator | None
    kernels: list[Kernel]
    in_a_step: float


def utilization_of(document: Document, step_seconds: float) -> Utilization:
    # Two ranks on one GPU share its peak.
    gpus = len({(device.file, device.index) for device in document.devices})
    gpu_ns, work, busy = step_seconds * 1e9 * gpus, work_of(document), _busy_time(document)
    found = peak_shares(work, gpu_ns, document.peaks, document.settings.peak_tflops or None)
    if cause := _several_steps(document) or _overfull(document, busy, gpu_ns, gpus):
        found = PeakShares(peak_type=found.peak_type, peak_tflops=found.peak_tflops, peak_basis=found.peak_basis)
        found.impossible = cause
    utilization = copy_fields(found, Utilization(step_seconds, document.steps or 1, gpus))
    if busy and not found.impossible:
        busy = _under_load(busy, document.pace, step_seconds, gpus)
        utilization.idle_seconds = max(gpu_ns - busy.whole_ns, 0) / gpus / 1e9
        utilization.shares = time_shares(found, work.extra_flops, busy, gpu_ns)
    return utilization


def work_of(document: Document) -> StepWork:
    """That of one step, on all of the result's GPUs."""
    total, steps = document.total, document.steps or 1
    work = StepWork(has_every_formula=total.whole_analytic_flops is not None, is_measured=total.flops is not None)
    for op, kernels, in_a_step in _parts(document):
        counted = Counter[str]()
        for kernel in kernels:
            counted.update(kernel.flops_by_type)
        counted = Counter({name: round(count * in_a_step) for name, count in counted.items()})
        work.flops_by_type.update(counted)
        if op:
            formula = round((op.analytic_flops_at_least or 0) * in_a_step)
            # Earlier versions took a closure's forward pass for the optimizer's work. No optimizer calls a module.
            phase = "forward" if op.phase == "optimizer" and op.module else op.phase
            needed = model_flops(op.name, phase, formula, op.tensors, kernels[-1].constants if kernels else ())
            work.add_call(formula, needed, op.peak_type, counted, is_product=is_product(op.name))
    # MFU needs no formula for work that it leaves out.
    lacking = [op for op in document.ops if op.whole_analytic_flops is None]
    if lacking and all(op.phase in NOT_THE_MODELS for op in lacking) and work.model_flops:
        work.has_every_formula = True
    # What regions declare is the user's own figure. It takes the place of the formulas of the operators inside them.
    of_ops = sum(op.analytic_flops_at_least or 0 for op in document.ops)
    if total.analytic_source == "declared" or not document.ops:
        work.model_flops = (total.analytic_flops_at_least or 0) // steps
    elif total.analytic_flops_at_least != of_ops:
        work.model_flops = max(work.model_flops + ((total.analytic_flops_at_least or 0) - of_ops) // steps, 0)
    _keep_to_the_steps(work, document)
    if not work.formulas_by_type:
        # In a trace that version 0.1.0 saved, only the steps name a type.
        for step in document.step_times:
            work.formulas_by_type.update({step.peak_type: step.model_flops or 1} if step.peak_type else {})
    return work


def _keep_to_the_steps(work: StepWork, document: Document) -> None:
    """A trace may hold kernels that none of its steps launched, such as those from before it began."""
    steps, count = [] if document.settings.filter else document.step_times, document.steps or 1
    # A step that an earlier version saved has no `extra_flops`, and counts the optimizer's work as the model's.
    if not steps or any(step.extra_flops is None for step in steps):
        return
    if (needed := known_sum([step.model_flops for step in steps])) is not None:
        work.model_flops, work.has_every_formula = needed // count, True
    if (executed := known_sum([step.flops for step in steps])) is not None and (whole := work.flops_by_type.total()):
        parts = {name: flops * executed // (whole * count) for name, flops in work.flops_by_type.items()}
        work.flops_by_type, work.is_measured = Counter(parts), True


def _parts(document: Document) -> Iterator[_Part]:
    of_call, evenly = group_kernels(document.kernels, "call"), 1 / (document.steps or 1)
    for op in document.ops:
        in_a_step = op.calls_per_step / op.calls if op.calls and op.calls_per_step is not None else evenly
        yield _Part(op, of_call.pop(operator_key(op, "call"), []), in_a_step)
    yield from (_Part(None, kernels, evenly) for kernels in of_call.values())


def _busy_time(document: Document) -> BusyTime | None:
    """In one step, on all of the result's GPUs. It is None where the kernels were not timed."""
    if document.step_times and not document.settings.filter:
        times = map(BusyTime.of_step, document.step_times)
        return BusyTime(*(sum(each) / (document.steps or 1) for each in zip(*times, strict=True)))
    if document.time_base == STEP_TIME or document.total.duration_ns is None:
        return None
    tensor = whole = 0.0
    for _, kernels, in_a_step in _parts(document):
        tensor += in_a_step * sum(map(_tensor_ns, kernels))
        whole += in_a_step * sum(kernel.duration_ns or 0 for kernel in kernels)
    return BusyTime(tensor, whole - tensor, None if document.collectives else 0)


def _under_load(busy: BusyTime, pace: Pace | None, step_seconds: float, gpus: int) -> BusyTime:
    """A profiler lets the GPU rest between kernels. Without a rest it draws more power, and lowers its clock."""
    if not pace or not pace.busy_seconds or not busy.whole_ns or busy.communication_ns is None:
        return busy
    stretch = min(pace.busy_seconds, step_seconds) * 1e9 * gpus / busy.whole_ns
    if not 1 < stretch <= _MOST_SLOWER_UNDER_LOAD:
        return busy
    return busy._replace(tensor_ns=busy.tensor_ns * stretch, other_ns=busy.other_ns * stretch)


def _tensor_ns(kernel: Kernel) -> int:
    """Where the counts do not decide, the kernel's code does, and else its name."""
    if not kernel.used_tensor_cores and kernel.tensor_flops is not None:
        return 0
    named = [each.duration_ns or 0 for each in kernel.counted_together if kernel_names.uses_tensor_cores(each.name)]
    if named:
        return min(sum(named) * kernel.calls, kernel.duration_ns or 0)
    # Its code was read, and not every type was ruled out.
    has_instructions = "ruled_out" in kernel.basis.values()
    is_tensor = kernel.used_tensor_cores or has_instructions or kernel_names.uses_tensor_cores(kernel.name)
    return kernel.duration_ns or 0 if is_tensor else 0


def _overfull(document: Document, busy: BusyTime | None, gpu_ns: float, gpus: int) -> str | None:
    is_warm = document.kind == "trace" or document.settings.cache_control == "none"
    if not busy or busy.whole_ns <= gpu_ns * (_MOST_OVER_THE_STEP if is_warm else _MOST_OVER_THE_STEP_IF_COLD):
        return None
    cause = f"A step's kernels take {duration(busy.whole_ns / gpus)}, which cannot fit in {duration(gpu_ns / gpus)}."
    if document.pace and math.isclose(document.pace.step_seconds * 1e9 * gpus, gpu_ns):
        return f"{cause} The profiled step did more than those that were timed, so take several, as with --step 10-19."
    return f"{cause} Time a step up to a torch.cuda.synchronize(), and profile whole steps, as --step does."


def _several_steps(document: Document) -> str | None:
    """Where nothing marks a step, a model that ran again and again may have done any number of them."""
    if document.steps or document.settings.step or document.settings.filter or document.regions:
        return None
    runs = math.gcd(*(op.calls or 1 for op in document.ops if op.module and is_product(op.name)))
    if runs <= 1:
        return None
    return (
        f"The model ran {runs:,} times, and nothing says how many steps those are. "
        "Put each step in a region: with ncu_flops.region('step')."
    )
