"""Counts a profile's launches, and makes a result of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ncu_flops.assemble import profile_warnings
from ncu_flops.assemble.attribution import Attribution, new_kernel
from ncu_flops.assemble.builder import build, device_of
from ncu_flops.assemble.graphs import open_replays
from ncu_flops.assemble.pace import pace_of
from ncu_flops.assemble.plausibility import about_impossible_values
from ncu_flops.assemble.source_lines import set_lines
from ncu_flops.assemble.spans import Placed, drop_refuted_formulas, place_launches
from ncu_flops.assemble.stages import settle_stages
from ncu_flops.assemble.sums import set_work
from ncu_flops.assemble.whole_steps import count_steps
from ncu_flops.count.kernel import Counts, count_launch
from ncu_flops.count.peaks import peaks_of, stated_peaks
from ncu_flops.model.document import Collective, Device, Document, Tokens, kernel_time_base
from ncu_flops.model.errors import ProgramError
from ncu_flops.model.launch import Launch, Report
from ncu_flops.model.peaks import Peaks
from ncu_flops.model.rows import Kernel
from ncu_flops.model.run_notes import RunNotes
from ncu_flops.model.span import SPARE, Span
from ncu_flops.model.warnings import ResultWarning


def assemble(
    report: Report, notes: RunNotes | None = None, *, with_lines: bool = False, given: Peaks | None = None
) -> Document:
    """`notes` is None for a report that `run` did not make, or that was parted from its notes."""
    facts = notes or RunNotes()
    settle_stages(facts.spans.values())
    placed = open_replays(place_launches(report.launches, facts), facts)
    placed = [each for each in placed if not any(span.kind == SPARE for span in each.stack)]
    if facts.found_regions_late:
        placed = _inside_regions(placed)
    if report.launches and not placed:
        raise ProgramError("no kernel was profiled. Check that the regions or the step do work on the GPU.")
    launches = [each.launch for each in placed]
    counts = _counts_of(launches, given)
    for each in counts:
        # What the user chose to leave out is no cause for a warning.
        each.missing = tuple(filter(facts.settings.asks_for, each.missing))
    kernels = [_kernel(index, *pair, facts) for index, pair in enumerate(zip(placed, counts, strict=True))]
    limit_reached = facts.launch_limit is not None and len(report.launches) >= facts.launch_limit
    # Without the notes, nothing says how often each sample was called.
    samples = [] if notes else [each for each in placed if each.call and each.call.kind == "sample"]

    about_lines = set_lines(kernels, placed, report, facts.settings) if with_lines else []
    refuted = drop_refuted_formulas(placed, kernels)
    has_errors = bool(report.ncu_errors or facts.ncu_errors)
    found = Attribution(notes, cut=report.truncated or limit_reached or has_errors)
    for (launch, stack), kernel in zip(placed, kernels, strict=True):
        found.add(launch.process, stack, kernel, stated_peaks(launch.gpu, given))
    regions, ops, total = found.regions(), found.ops(), found.total()
    for row in (*regions, *ops, total) if samples else ():
        row.complete = False

    is_cut = report.truncated or bool(samples)
    launch_count = sum(kernel.launches for kernel in kernels)
    processes = {launch.process for launch in launches}
    devices = _devices(launches, counts, given)
    if facts.settings.is_timed_only:
        about_kernels = profile_warnings.about_times(counts)
    else:
        about_kernels = profile_warnings.about_counts(launches, counts, facts)
    draft = Document(
        kind="profile",
        devices=devices,
        settings=facts.settings,
        time_base=kernel_time_base(facts.settings),
        steps=count_steps(facts, processes, regions),
        kernels=kernels,
        ops=ops,
        regions=regions,
        ranks=found.ranks(),
        module_classes=facts.module_classes,
        collectives=_collectives(facts, processes),
        tokens=_tokens(facts, processes),
        total=total,
        warnings=[
            *about_impossible_values(kernels, devices, launches),
            *([profile_warnings.truncated(len(kernels))] if report.truncated else []),
            *([profile_warnings.sample(len(samples), len(kernels))] if samples else []),
            *profile_warnings.about_errors(launches, report.ncu_errors + facts.ncu_errors),
            *([] if is_cut else _partial_run(launch_count, facts, limit_reached, bool(total.complete) or has_errors)),
            *profile_warnings.about_hooks(facts),
            *facts.warnings,
            *about_kernels,
            *([profile_warnings.wrong_formula(refuted)] if refuted else []),
            *([profile_warnings.partial_formula(found.partial_formulas())] if found.partial_formulas() else []),
            *about_lines,
        ],
    )
    draft.pace = pace_of(facts, draft.steps or 1, launch_count)
    return build(draft)


def _counts_of(launches: Sequence[Launch], given: Peaks | None) -> list[Counts]:
    """The repeats of a launch share its metrics, and are most of a large result."""
    distinct = {(id(launch.metrics), launch.calls): launch for launch in launches}
    counted = {key: count_launch(launch, given) for key, launch in distinct.items()}
    return [counted[id(launch.metrics), launch.calls] for launch in launches]


def _inside_regions(placed: list[Placed]) -> list[Placed]:
    """Drops what was profiled before the program showed that it has regions."""
    if not (inside := [each for each in placed if any(span.kind == "region" for span in each.stack)]):
        raise ProgramError("no kernel was launched inside a region. Move the work into one, or pass --scope all.")
    return inside


def _kernel(index: int, placed: Placed, counts: Counts, notes: RunNotes) -> Kernel:
    launch = placed.launch
    registers = launch.metrics.get("launch__registers_per_thread")
    shared = [launch.metrics.get(f"launch__shared_mem_per_block_{kind}") for kind in ("static", "dynamic")]
    kernel = new_kernel(index, launch.name, placed.stack)
    kernel.calls, kernel.duration_ns = launch.calls, counts.duration_ns
    kernel.process, kernel.rank, kernel.gpu = launch.process, notes.ranks.get(launch.process or 0), launch.gpu.index
    kernel.grid = list(launch.grid) if launch.grid else None
    kernel.block = list(launch.block) if launch.block else None
    kernel.registers_per_thread = None if registers is None else round(registers)
    kernel.shared_memory_bytes = None if None in shared else round(sum(filter(None, shared)))
    kernel.counted_together = launch.counted_together
    set_work(kernel, counts)
    return kernel


def _devices(launches: Sequence[Launch], counts: Sequence[Counts], given: Peaks | None) -> list[Device]:
    by_gpu = defaultdict(list)
    for pair in zip(launches, counts, strict=True):
        by_gpu[pair[0].gpu].append(pair)
    return [device_of(gpu, peaks_of(gpu, own, given)) for gpu, own in by_gpu.items()]


def _in_scope(notes: RunNotes, processes: set[int | None], kind: str) -> Iterator[tuple[int, Span]]:
    for process in sorted(notes.spans.keys() & processes, key=lambda process: notes.ranks.get(process, 0)):
        for span in notes.spans[process]:
            if span.kind == kind and (span.parent is not None or not notes.found_regions_late):
                yield process, span


def _collectives(notes: RunNotes, processes: set[int | None]) -> list[Collective]:
    sizes = defaultdict(list)
    for process, span in _in_scope(notes, processes, "collective"):
        sizes[span.name, process].append(span.bytes or 0)
    return [
        Collective(name=name, process=process, rank=notes.ranks.get(process), calls=len(each), bytes=sum(each))
        for (name, process), each in sizes.items()
    ]


def _tokens(notes: RunNotes, processes: set[int | None]) -> Tokens | None:
    if not (batches := [span for _, span in _in_scope(notes, processes, "batch")]):
        return None
    return Tokens(sum(span.tokens or 0 for span in batches), sum(span.padding_tokens or 0 for span in batches))


def _partial_run(count: int, notes: RunNotes, limit_reached: bool, is_complete: bool) -> Iterator[ResultWarning]:
    if notes.stopped_because:
        yield profile_warnings.partial_run(count, notes.stopped_because, "Run the program to its end for the rest.")
    elif notes.filtered_by:
        yield profile_warnings.partial_run(
            count, f"{notes.filtered_by} was given", "Run without it to compare with formulas."
        )
    elif limit_reached:
        yield profile_warnings.partial_run(count, "the launch limit was reached", "Raise --launch-count for the rest.")
    elif not is_complete:
        cause = "a region raised an exception, was never left, or overlapped another thread's"
        yield profile_warnings.partial_run(count, cause, "Let each region end normally, one at a time.")
