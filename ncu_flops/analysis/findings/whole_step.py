"""Findings about a whole step, and not about one row: an idle GPU, and padding tokens."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ncu_flops.analysis.findings.slow_rows import LostTime
from ncu_flops.analysis.rows import Row
from ncu_flops.model.document import Document, FindingDetails, HostTime
from ncu_flops.model.grouping import group_by
from ncu_flops.model.units import duration, shortened

_NOTABLE_SHARE, _LEADING_SHARE = 0.05, 0.25
_MOST_NAMED = 3
_PLACES = {
    "data_loader": "in the data loader",
    "wait": "catching up after a wait on a value, such as .item()",
    "compile": "compiling",
    "python": "in Python and in launching kernels",
}
_OF_THE_HOST = "A CUDA graph, torch.compile or a larger batch leaves the host less to do for each kernel"
_REMEDIES = {
    "data_loader": "Give the loader more workers, or less to do",
    "wait": "Read values less often, so that the host stays ahead",
    "compile": "If that goes on after the first steps, TORCH_LOGS=recompiles says why",
}
_OF_ATTENTION = (
    "cuDNN's attention makes a plan for each new shape, so pad to a few lengths, or try "
    "torch.backends.cuda.enable_cudnn_sdp(False)"
)
_HOST_WAS_AHEAD = "The host stayed ahead of it, so that is copies, collectives or the gaps between kernels"
_HOW_TO_FIND = "To see where the host spends it, use ncu-flops run --step 10 with the cupti engine, or a trace"


def idle_times(document: Document) -> Iterator[tuple[Row, LostTime]]:
    """For each GPU of a trace, or else at the step time that was given."""
    if document.settings.filter:
        return
    for steps in group_by(document.step_times, lambda step: (step.file, step.process, step.gpu)).values():
        idle, whole = sum(step.idle_ns for step in steps), sum(step.duration_ns for step in steps)
        host_times = _summed([each for step in steps for each in step.host_times])
        if lost := _idle(document, idle, whole, len(steps), host_times):
            yield Row("total", steps[0].file, steps[0].process, steps[0].rank, kind="total"), lost
    if (found := document.utilization) and found.idle_seconds and not document.step_times:
        count = found.steps * found.gpus
        idle_ns = found.idle_seconds * 1e9
        parts = []
        if pace := document.pace:
            for_the_host_ns = max(found.step_seconds - (pace.busy_seconds or 0), 0) * 1e9
            parts = _fitted(pace.host_times, min(idle_ns, for_the_host_ns)) if for_the_host_ns else []
        host_times = _summed([HostTime(each.kind, each.name, each.duration_ns * count) for each in parts])
        if lost := _idle(document, idle_ns * count, found.step_seconds * 1e9 * count, count, host_times):
            yield Row("total", kind="total"), lost


def _fitted(spent: Sequence[HostTime], idle_ns: float) -> list[HostTime]:
    """Splits a step's idle time by what the host did, which a run knows only in sum.

    While the host waits, the GPU is busy. But the host could have got that far ahead, and saved the GPU as much.
    """
    work = [each for each in spent if each.kind != "wait"]
    share = idle_ns / max(sum(each.duration_ns for each in work), idle_ns)
    parts = [HostTime(each.kind, each.name, int(each.duration_ns * share)) for each in work]
    rest = max(int(idle_ns) - sum(each.duration_ns for each in parts), 0)
    waited = min(sum(each.duration_ns for each in spent if each.kind == "wait"), rest)
    parts += [HostTime("wait", None, waited), HostTime("python", None, rest - waited)]
    return [each for each in parts if each.duration_ns]


def _summed(parts: Sequence[HostTime]) -> list[HostTime]:
    groups = group_by(parts, lambda each: (each.kind, each.name)).values()
    sums = (HostTime(own[0].kind, own[0].name, sum(each.duration_ns for each in own)) for own in groups)
    return sorted(sums, key=lambda each: -each.duration_ns)


def _idle(
    document: Document, idle_ns: float, whole_ns: float, steps: int, host_times: Sequence[HostTime]
) -> LostTime | None:
    if not idle_ns or idle_ns < _NOTABLE_SHARE * whole_ns:
        return None
    is_untimed = any(each.duration_ns is None for each in document.collectives)
    state = "idle or in a collective" if is_untimed else "idle"
    said = [f"the GPU is {state} for {idle_ns / whole_ns:.0%} of a step of {duration(whole_ns / steps)}"]
    if named := [each for each in host_times[:_MOST_NAMED] if each.duration_ns >= _NOTABLE_SHARE * idle_ns]:
        # Python's time is only what is left over, so causes that were measured go first if they weigh enough.
        if sum(each.duration_ns for each in named if each.kind != "python") >= _LEADING_SHARE * idle_ns:
            named.sort(key=lambda each: each.kind == "python")
        places = (f"{each.duration_ns / idle_ns:.0%} {_place(each)}" for each in named)
        is_attention = "attention" in (named[0].name or "") and _cudnn_attention_shapes(document) > 1
        remedy = _OF_ATTENTION if is_attention else _REMEDIES.get(named[0].kind, _OF_THE_HOST)
        said += [f"The host spent that time {', '.join(places)}", remedy]
    elif document.pace and document.pace.busy_seconds:
        said.append(_HOST_WAS_AHEAD)
    elif (shapes := _cudnn_attention_shapes(document)) > 1:
        said += [f"One possible cause is attention, which is called with {shapes:,} shapes: {_OF_ATTENTION}"]
    if not document.step_times and not document.pace:
        said.append(_HOW_TO_FIND)
    details = FindingDetails(share=idle_ns / whole_ns, host_times=list(host_times) or None)
    return LostTime("idle", idle_ns, ". ".join(said), details)


def _place(time: HostTime) -> str:
    return _PLACES.get(time.kind) or f"in {shortened((time.name or '').removeprefix('aten::'), 60)}"


def _cudnn_attention_shapes(document: Document) -> int:
    """The most that one phase of one process has."""
    calls = {(op.file, op.process, op.phase, op.shapes) for op in document.ops if "cudnn_attention" in op.name}
    return max(Counter(call[:-1] for call in calls).values(), default=0)


def padding_tokens(document: Document) -> LostTime | None:
    if not (tokens := document.tokens) or not tokens.padding or tokens.padding < _NOTABLE_SHARE * tokens.total:
        return None
    share = tokens.padding / tokens.total
    time = sum(kernel.duration_ns or 0 for kernel in document.kernels if kernel.phase != "optimizer")
    text = (
        f"{share:.0%} of the {tokens.total:,} tokens are padding. The model works on them too, and the formulas and "
        "MFU count that work. Batch sequences of like length, or pack them"
    )
    return LostTime("padding_tokens", share * time, text, FindingDetails(share=share))
