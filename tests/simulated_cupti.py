"""Plays the CUDA driver and the GPU side of CUPTI for an H100. The host side is the real library's.

`launch` runs a kernel of stated work. The environment's SIMULATED_FAILURE makes one function fail, as "name:status".
"""

import ctypes
import itertools
import math
import os
import re
import time
from collections import Counter
from contextlib import contextmanager
from functools import cache

from made_up_cubin import cubin

from ncu_flops.cuda import driver
from ncu_flops.engines.cupti.inside import kernel_log, library, structures

DURATION_NS, DRAM_BYTES, MEMORY = 1000, 64, 80 << 30
# The tensor counters that each kind of work adds to. test_recorded.py compares this with an H100's.
TENSOR_COUNTERS = {
    "bf16": "src_bf16_dst_fp32|op_hgmma_src_bf16_dst_fp32(_sparsity_off)?",
    "fp16": "src_fp16|op_hmma_src_fp16(_dst_fp32(_sparsity_off)?)?",
    "wgmma_fp16": "src_fp16|op_hgmma_src_fp16(_sparsity_off)?",
    "mma_bf16": "src_bf16_dst_fp32|op_hmma_src_bf16_dst_fp32(_sparsity_off)?",
    "sparse_fp16": "src_fp16|op_hmma_src_fp16(_dst_fp32(_sparsity_on)?)?",
    "tf32": "src_tf32_dst_fp32|op_hmma_src_tf32_dst_fp32(_sparsity_off)?",
    "fp64": "src_fp64",
    "fp8": "src_fp8(_sparsity_off)?",
    "int8": "src_int8|op_imma_src_int8(_sparsity_off)?",
}
HALF_COUNTERS = {"hfma": ("fp16_fma", "constant"), "hadd": ("bf16_add", "conversion")}
_LAUNCH, _GRAPH, _BEGIN_CAPTURE, _END_CAPTURE, _SHARE_MEMORY, _PIN_MEMORY = 307, 514, 539, 497, 329, 39
_INVALID_HANDLE, _ILLEGAL_ADDRESS, _DURING_CAPTURE, _UNKNOWN, _NO_MORE_RECORDS = 400, 700, 900, 999, 12
_SPARE_CONTEXT, _WAIT_FOR_STREAM = 77, 126


def value_of(metric, work):
    """`work` holds tensor operations by the names of TENSOR_COUNTERS, and instructions by names such as "ffma"."""
    counter, _, suffix = metric.partition(".")
    if metric == "sm__pipe_tensor_cycles_active.avg":
        return work["busy_cycles"]
    if suffix != "sum":
        return 1024.0
    if name := counter.partition("ops_path_tensor_")[2]:
        return sum(work[kind] for kind, pattern in TENSOR_COUNTERS.items() if re.fullmatch(pattern, name))
    if counter == "smsp__sass_inst_executed":
        return 0 if work["unpatched"] else sum(work.values())
    if counter == "dram__bytes":
        return work["kernels"] * DRAM_BYTES + work["other_traffic"]
    if counter == "gpu__time_duration":
        return DURATION_NS
    op = counter.split("_")[-3]
    return sum(work[kind] for kind in HALF_COUNTERS.get(op, (op,)))


class Simulation:
    """As on a real GPU, a module is handed over only as it is loaded, and a graph's kernels are never patched."""

    def __init__(self, real):
        self._real, self._name = real, real._name
        self.gpu, self.failure = 0, os.environ.get("SIMULATED_FAILURE", "")
        self.has_crashed = self.is_capturing = self._is_enabled = self._is_started = self._logs = False
        self.sessions, self.replays, self.gpus_in_use, self.free_bytes = 0, 0, {0}, MEMORY
        # Whether another context can load the kernels, as it can those of the CUDA runtime.
        self.can_load_again = True
        self.ticks_a_nanosecond = 1
        self._callback = self._range = None
        self._pushed, self._measured, self._decoded, self._records = [], {}, [], []
        self._correlations, self._now = itertools.count(1), 1
        self._kernels, self._loaded, self._watched = [], set(), set()

    def launch(self, name="kernel", grid=1, **work):
        arguments = structures.LaunchKernelArguments(f=self._handle_of(name, work), gridDimX=grid)
        self._call(_LAUNCH, arguments, name, [(name, grid, work)])

    def wait(self, meanwhile):
        data = structures.CallbackData(functionReturnValue=ctypes.pointer(ctypes.c_int(0)))
        self._tell(structures.CUPTI_CB_DOMAIN_DRIVER_API, _WAIT_FOR_STREAM, data)
        meanwhile()
        data.callbackSite = 1
        self._tell(structures.CUPTI_CB_DOMAIN_DRIVER_API, _WAIT_FOR_STREAM, data)

    @property
    def is_watched(self):
        return (structures.CUPTI_CB_DOMAIN_DRIVER_API, _LAUNCH) in self._watched or self._is_enabled or self._logs

    def share_memory(self):
        self._call(_SHARE_MEMORY, structures.CaptureArguments(), "", [])

    def pin_memory(self):
        self._call(_PIN_MEMORY, structures.CaptureArguments(), "", [])

    def nvtx(self, function, *arguments, answer=0):
        """Text is passed as a C string, and a pair as the type and the value of an event's message."""
        kept = [ctypes.create_string_buffer(each.encode()) if isinstance(each, str) else each for each in arguments]
        kept = [structures.NvtxAttributes(messageType=e[0], message=e[1]) if type(e) is tuple else e for e in kept]
        words = (ctypes.c_uint64 * 2)(*(each if isinstance(each, int) else ctypes.addressof(each) for each in kept))
        returned = ctypes.c_uint64(answer)
        data = structures.NvtxData(None, ctypes.addressof(words), ctypes.addressof(returned))
        (number,) = (number for number, name in structures.NVTX_CALLS.items() if name == function)
        self._tell(structures.CUPTI_CB_DOMAIN_NVTX, number, data)

    def _handle_of(self, name, work):
        if (kernel := (name, frozenset(work))) not in self._kernels:
            self._kernels.append(kernel)
        return self._kernels.index(kernel) + 1

    def _load(self, handle, context):
        if (handle, context) not in self._loaded:
            self._loaded.add((handle, context))
            image = ctypes.create_string_buffer(content := cubin(*self._kernels[handle - 1]))
            module = structures.ModuleData(handle, len(content), ctypes.addressof(image))
            data = structures.ResourceData(context, None, ctypes.addressof(module))
            self._tell(structures.CUPTI_CB_DOMAIN_RESOURCE, structures.CUPTI_CBID_RESOURCE_MODULE_LOADED, data)

    def _tell(self, domain, number, data):
        if self._callback and (domain, number) in self._watched:
            self._callback(None, domain, number, ctypes.addressof(data))

    def replay(self, *kernels):
        """Each kernel of the graph is a name and its work."""
        self._call(_GRAPH, structures.GraphLaunchArguments(), "", [(name, 1, work) for name, work in kernels])

    def capture(self, launches):
        self._call(_BEGIN_CAPTURE, structures.CaptureArguments(), "", [])
        self.is_capturing = True
        launches()
        self.is_capturing = False
        self._call(_END_CAPTURE, structures.CaptureArguments(), "", [])

    def _call(self, number, arguments, symbol, kernels):
        data = structures.CallbackData(
            functionParams=ctypes.addressof(arguments),
            functionReturnValue=ctypes.pointer(ctypes.c_int(0)),
            symbolName=symbol.encode(),
            context=self.gpu + 1,
            correlationId=next(self._correlations),
        )
        self._correlation = data.correlationId
        self._tell(structures.CUPTI_CB_DOMAIN_DRIVER_API, number, data)
        for name, grid, work in kernels:
            self._load(self._handle_of(name, work), self.gpu + 1)
            if not self.is_capturing:
                self._run(name, grid, work, is_in_graph=number == _GRAPH)
        data.callbackSite = 1
        self._tell(structures.CUPTI_CB_DOMAIN_DRIVER_API, number, data)

    def _run(self, name, grid, work, is_in_graph):
        self.has_crashed |= work.get("crashes", False)
        if self._is_started and self._replays_kernels:
            assert not is_in_graph, "that ends a real GPU's context"
            self.replays += 1
            self._measured[b"%d" % self.replays] = {each: Counter(work, kernels=1) for each in (0, 1)}
        elif self._range is not None and self.gpu == 0:
            self._range.update(work, kernels=1)
            # The op counters count nothing while kernels are logged.
            self._range.update(unpatched=is_in_graph or self._logs)
        self._log(name, DURATION_NS, grid, is_in_graph)

    def _log(self, name, duration_ns, grid=1, is_in_graph=False):
        start, self._now = self._now, self._now + duration_ns
        if not self._logs:
            return
        # As on a real GPU, the first kernel that is logged after a flush has CUPTI clear a buffer.
        if self._range is not None and not self._records:
            self._range.update(other_traffic=3_200_000)
        record = structures.KernelRecord(10, start=start, end=self._now, gridX=grid, name=name.encode())
        # As in older versions of CUPTI, a graph's correlation number is wrong.
        record.correlationId, record.graphNodeId = 1 if is_in_graph else self._correlation, is_in_graph
        self._records.append(record)

    def __getattr__(self, function):
        played = getattr(type(self), "_" + function, None)

        def call(*args):
            failing, _, status = self.failure.partition(":")
            if failing == function:
                return int(status)
            if played:
                return played(self, *(getattr(arg, "_obj", arg) for arg in args)) or 0
            is_real = function.startswith("cuptiProfilerHost") or function == "cuptiGetResultString"
            return getattr(self._real, function)(*args) if is_real else 0

        return call

    def _cuDriverGetVersion(self, answer):
        answer.value = 13000

    def _cuDeviceGetCount(self, answer):
        answer.value = 2

    def _cuDeviceGet(self, answer, index):
        answer.value = index

    def _cuDeviceGetAttribute(self, answer, key, _device):
        answer.value = {16: 132, 75: 9, 76: 0, 133: "MPS" in os.environ}[key]

    def _cuDeviceGetName(self, answer, *_):
        answer.value = b"NVIDIA H100 80GB HBM3"

    def _cuCtxGetCurrent(self, answer):
        answer.value = self.gpu + 1 if self.gpus_in_use else None

    def _cuCtxGetDevice(self, answer):
        answer.value = self.gpu

    def _cuDevicePrimaryCtxGetState(self, device, _flags, is_active):
        is_active.value = device.value in self.gpus_in_use

    def _cuDevicePrimaryCtxRetain(self, answer, device):
        answer.value = device.value + 1

    def _cuCtxSynchronize(self):
        return _ILLEGAL_ADDRESS if self.has_crashed else _DURING_CAPTURE * self.is_capturing

    def _cuCtxPushCurrent_v2(self, context):
        self._pushed.append(context.value)

    def _cuCtxPopCurrent_v2(self, _answer):
        self._pushed.pop()

    def _cuCtxCreate_v2(self, answer, *_):
        answer.value = _SPARE_CONTEXT

    def _cuCtxDestroy_v2(self, context):
        self._loaded = {each for each in self._loaded if each[1] != context.value}

    def _cuMemGetInfo_v2(self, free, total):
        free.value, total.value = self.free_bytes, MEMORY

    def _cuFuncGetModule(self, *_):
        return _INVALID_HANDLE * self.can_load_again

    def _cuKernelGetFunction(self, answer, handle):
        answer.value = handle.value

    def _cuFuncLoad(self, handle):
        self._load(handle.value, self._pushed[-1])

    def _cuptiGetTimestamp(self, answer):
        answer.value = self._now = max(self._now + 1, time.perf_counter_ns() * self.ticks_a_nanosecond)

    def _cuStreamIsCapturing(self, _stream, answer):
        answer.value = self.is_capturing

    def _cuptiSubscribe(self, _handle, callback, _user_data):
        self._callback = callback

    def _cuptiEnableCallback(self, is_on, _handle, domain, number):
        (self._watched.add if is_on else self._watched.discard)((domain, number))

    def _cuptiUnsubscribe(self, _handle):
        self._callback, self._watched = None, set()

    def _cuptiDeviceGetChipName(self, params):
        params.pChipName = b"GH100"

    def _cuptiRangeProfilerEnable(self, _params):
        assert not self._is_enabled
        self._is_enabled = True
        self.sessions += 1

    def _cuptiRangeProfilerDisable(self, _params):
        self._is_enabled = self._is_started = False
        self._measured, self._range = {}, None

    def _cuptiRangeProfilerGetCounterDataSize(self, params):
        params.counterDataSize, self._room = 8, params.maxNumOfRanges
        self._has_two_passes = any(b"sass" in name for name in params.pMetricNames[: params.numMetrics])

    def _cuptiRangeProfilerSetConfig(self, params):
        self._replays_kernels, self._pass = params.replayMode == structures.CUPTI_KernelReplay, 0

    def _cuptiRangeProfilerCounterDataImageInitialize(self, _params):
        self._decoded = []

    def _cuptiRangeProfilerStart(self, _params):
        assert self._is_enabled and not self._is_started
        self._is_started = True

    def _cuptiRangeProfilerStop(self, _params):
        self._is_started = False
        self._pass = int(self._has_two_passes and not self._replays_kernels and not self._pass)
        return _UNKNOWN * self.has_crashed

    def _cuptiRangeProfilerPushRange(self, params):
        assert self._is_started and self._range is None and not self._replays_kernels
        self._range = self._measured.setdefault(params.pRangeName, {})[self._pass] = Counter()

    def _cuptiRangeProfilerPopRange(self, _params):
        self._log("WaitNs", 80_000)
        self._range = None

    def _cuptiRangeProfilerDecodeData(self, params):
        assert not self._pass, "every pass must have been submitted"
        params.numOfRangeDropped = max(len(self._measured) - self._room, 0)
        self._decoded, self._measured = list(self._measured.items())[: self._room], {}

    def _cuptiRangeProfilerGetCounterDataInfo(self, params):
        params.numTotalRanges = len(self._decoded)

    def _cuptiRangeProfilerCounterDataGetRangeInfo(self, params):
        params.rangeName = self._decoded[params.rangeIndex][0]

    def _cuptiProfilerHostEvaluateToGpuValues(self, params):
        values = (ctypes.c_double * params.numMetrics).from_address(params.pMetricValues)
        passes = self._decoded[params.rangeIndex][1]
        for index, name in enumerate(map(bytes.decode, params.ppMetricNames[: params.numMetrics])):
            work = passes.get(int("sass" in name))
            values[index] = math.nan if work is None else value_of(name, work)

    def _cuptiActivityEnable(self, _kind):
        self._logs = True

    def _cuptiActivityDisable(self, _kind):
        self._logs = False

    def _cuptiActivityFlushAll(self, _flag):
        kernel_log._complete_buffer(None, 0, None, 0, 0)

    def _cuptiActivityGetNextRecord(self, _buffer, _size, answer):
        if not self._records:
            return _NO_MORE_RECORDS
        self._last_record = self._records.pop(0)
        answer.value = ctypes.addressof(self._last_record)
        return 0


_real_library = library.library


def install(set_attribute=setattr):
    simulation = Simulation(_real_library())
    for module, name in ((driver, "_library"), (library, "library"), (kernel_log, "library")):
        set_attribute(module, name, lambda: simulation)
    return simulation


@cache
def gpu():
    """The simulation of a program that runs under `ncu-flops run`."""
    return install()


def launch_for_operators(simulation):
    """From now on CPU operators pass for a GPU's. A product is 2·M·N·K in its type, the rest adds."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes, _push_mode

    from ncu_flops.hooks.torch.operators import OperatorLabeller

    idle = ("set_", "_unsafe_view")

    class Launcher(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            output, name = func(*args, **(kwargs or {})), func.__name__.partition(".")[0]
            if name == "mm":
                products = output.numel() * args[1].shape[0]
                kind = {torch.bfloat16: "bf16", torch.float16: "fp16"}.get(output.dtype)
                simulation.launch("gemm", output.numel(), **({kind: 2 * products} if kind else {"ffma": products}))
            elif "attention" in name:
                simulation.launch(name, ffma=1)
            elif isinstance(output, torch.Tensor) and not func.is_view and "empty" not in name and name not in idle:
                simulation.launch(name, output.numel(), fadd=output.numel())
            return output

    OperatorLabeller.is_on_gpu = lambda *_: True

    # It must lie below our own mode, as the real kernels do, and like them it cannot be switched off.
    @contextmanager
    def no_other_mode():
        with _disable_current_modes(), Launcher():
            yield

    torch._C._DisableTorchDispatch = no_other_mode
    # torch 2.10 frees a mode that it pops if nothing else refers to it.
    simulation.launcher = Launcher()
    with _disable_current_modes():
        _push_mode(simulation.launcher)
