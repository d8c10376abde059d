"""Reads a .ncu-rep through NVIDIA's `ncu_report`."""

import math
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import ncu_report

from ncu_flops.cuda import cupti_files
from ncu_flops.model import limits
from ncu_flops.model.errors import InputError
from ncu_flops.model.files import readable_name
from ncu_flops.model.launch import (
    THREAD_OPCODE_METRICS,
    WARP_OPCODE_METRICS,
    Dimensions,
    Gpu,
    Launch,
    Report,
    is_wanted,
)
from ncu_flops.read import blocks
from ncu_flops.read.instructions import Action, Disassembly, add_lines, half_instructions, instructions_of

_UPGRADE = "Upgrade the reader: pip install --upgrade ncu-report ncu-flops"


def read_ncu_rep(path: Path, *, with_lines: bool = False) -> Report:
    processes, whole_bytes = _whole_results(path)
    is_cut = whole_bytes != path.stat().st_size
    if len(processes) > limits.KERNELS:
        raise InputError(f"it holds {len(processes):,} kernels; the limit is {limits.KERNELS:,}. Profile fewer.")
    if not processes:
        cause = "was cut short before its first kernel ended" if is_cut else "holds no kernel"
        raise InputError(f"the report {cause}. Copy it again, or profile again.")
    # ncu_report loads nothing if a block's header is cut, and takes any file named .ncu-repz for compressed.
    # It also cannot open a file whose name is not UTF-8.
    if is_cut or path.suffix == ".ncu-repz" or readable_name(str(path)) != str(path):
        with tempfile.TemporaryDirectory(prefix="ncu-flops-", ignore_cleanup_errors=True) as folder:
            stand_in = Path(folder, "report.ncu-rep")
            if is_cut or sys.platform == "win32":
                os.truncate(shutil.copyfile(path, stand_in), whole_bytes)
            else:
                stand_in.symlink_to(path.resolve())
            report = _load(stand_in, processes, with_lines)
    else:
        report = _load(path, processes, with_lines)
    report.truncated = is_cut or len(report.launches) < len(processes)
    return report


def _whole_results(path: Path) -> tuple[list[int | None], int]:
    """The process id of each result that is whole, and where the last whole block ends."""
    processes: list[int | None] = []
    end = 0
    with path.open("rb") as file, suppress(blocks.DamagedError):
        if (version := blocks.read_version(file)) > blocks.KNOWN_VERSION:
            raise InputError(f"its format, version {version}, is newer than this reader. {_UPGRADE}")
        end = file.tell()
        for block in blocks.read_blocks(file):
            processes += [block.process] * min(block.result_count, limits.KERNELS + 1)
            end = block.end
    return processes, end


def _load(path: Path, processes: list[int | None], with_lines: bool) -> Report:
    report = Report([])
    disassembly: Disassembly = {}
    # ncu_report brings a libnvperf_host of its own, and this process may count with CUPTI later.
    cupti_files.load_host_first()
    try:
        context = ncu_report.load_report(str(path))
        actions = (action for stream in context for action in stream)
        for process, action in zip(processes, actions, strict=False):
            launch, instructions = _launch(action, process), instructions_of(action, process, disassembly)
            launch.half_instructions = half_instructions(launch.thread_opcodes, instructions)
            if with_lines and instructions:
                add_lines(launch, instructions)
            if launch.lines:
                report.imported_sources |= {name: text for name, text in dict(action.source_files()).items() if text}
            # ncu_report gives a damaged kernel no name.
            if launch.name:
                report.launches.append(launch)
    except RuntimeError as error:
        raise InputError(f"ncu_report cannot load it ({error}). It is damaged, or too new. {_UPGRADE}") from error
    if report.launches:
        return report
    raise InputError(f"ncu_report finds no kernel in it. It is damaged, or too new. {_UPGRADE}")


def _launch(action: Action, process: int | None) -> Launch:
    values = {name: action.metric_by_name(name).value() for name in _wanted(action.metric_names())}
    metrics = {name: value for name, value in values.items() if _is_amount(value)}
    is_kernel = action.workload_type() == action.WorkloadType_KERNEL
    return Launch(
        name=action.name(action.NameBase_DEMANGLED) or action.name(),
        gpu=_gpu(action),
        process=process,
        grid=_dimensions(metrics, "grid") if is_kernel else None,
        block=_dimensions(metrics, "block") if is_kernel else None,
        ranges=_ranges(action),
        metrics=metrics,
        thread_opcodes=_opcode_table(action, THREAD_OPCODE_METRICS),
        warp_opcodes=_opcode_table(action, WARP_OPCODE_METRICS),
        is_range=action.workload_type() == action.WorkloadType_RANGE,
        failed=math.isnan(values.get("gpu__time_duration.sum") or 0),
    )


@lru_cache(maxsize=64)
def _wanted(names: tuple[str, ...]) -> tuple[str, ...]:
    """Launches with the same metrics also share the strings."""
    return tuple(filter(is_wanted, names))


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < math.inf


def _gpu(action: Action) -> Gpu:
    def attribute(name: str) -> Any:
        metric = action.metric_by_name(f"device__attribute_{name}")
        value = None if metric is None else metric.value()
        return int(value) if isinstance(value, float) else value

    major, minor = attribute("compute_capability_major"), attribute("compute_capability_minor")
    return Gpu(
        index=attribute("device_index"),
        name=attribute("display_name"),
        compute_capability=None if major is None else f"{major}.{minor}",
        sm_count=attribute("multiprocessor_count"),
    )


def _dimensions(metrics: dict[str, float], kind: str) -> Dimensions | None:
    names = [f"launch__{kind}_dim_{axis}" for axis in "xyz"]
    return tuple(int(metrics[name]) for name in names) if all(name in metrics for name in names) else None


def _ranges(action: Action) -> tuple[str, ...]:
    state = action.nvtx_state()
    if state is None:
        return ()
    domains = [state.domain_by_id(domain) for domain in state.domains()]
    started = [name for domain in domains for name in domain.start_end_ranges()]
    pushed = [name for domain in domains for name in domain.push_pop_ranges()]
    return (*started, *pushed)


def _opcode_table(action: Action, candidates: tuple[str, ...]) -> dict[str, int]:
    for name in candidates:
        metric = action.metric_by_name(name)
        if metric is not None and metric.num_instances() and metric.has_correlation_ids():
            opcodes = metric.correlation_ids()
            return {opcodes.as_string(i): metric.as_uint64(i) for i in range(metric.num_instances())}
    return {}
