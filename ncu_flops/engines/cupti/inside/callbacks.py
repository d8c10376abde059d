"""Has CUPTI tell us of every launch, on the launching thread, before and after it, and of modules and NVTX ranges."""

import ctypes
from collections.abc import Callable, Iterable
from contextlib import suppress
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

from ncu_flops.cuda import driver
from ncu_flops.engines.cupti.inside import structures
from ncu_flops.engines.cupti.inside.library import CuptiError, call
from ncu_flops.engines.cupti.inside.structures import (
    CAPTURE_BEGINNINGS,
    CAPTURE_ENDS,
    CONTEXT_ENDS,
    GRAPH_LAUNCHES,
    KERNEL_LAUNCHES,
    MEMORY_PINNING,
    MEMORY_SHARING,
    NVTX_CALLS,
    WAITS,
)
from ncu_flops.model.launch import KernelRun

_LAUNCHES = KERNEL_LAUNCHES | GRAPH_LAUNCHES
_DEFAULT_STREAM_OF_THE_THREAD = 2
# Values of CUfunction_attribute.
_STATIC_SHARED_BYTES, _REGISTERS = 1, 4
_sizes_of = attrgetter("gridDimX", "gridDimY", "gridDimZ", "blockDimX", "blockDimY", "blockDimZ")


class DriverLaunch(NamedTuple):
    context: int
    stream: int
    # The kernel's mangled name, and the sizes of its grid and its block. A graph has none.
    symbol: str | None
    sizes: tuple[int, ...]
    dynamic_shared_bytes: int
    function: int | None
    # The records of its kernels have the same number.
    correlation: int

    def untimed_run(self) -> KernelRun | None:
        """What the driver knows of the kernel, for a pass in which CUPTI logs none."""
        with suppress(driver.DriverError):
            function = ctypes.c_void_p(driver.function_of(self.function or 0))
            keys = _REGISTERS, _STATIC_SHARED_BYTES
            registers, static = (driver.ask(ctypes.c_int, "cuFuncGetAttribute", key, function).value for key in keys)
            grid, block = self.sizes[:3], self.sizes[3:]
            return KernelRun(self.symbol or "", grid, block, registers, static, self.dynamic_shared_bytes, None)
        return None

    def is_captured(self) -> bool:
        """Whether it is only being added to a graph, and so does not run now."""
        try:
            status = ctypes.c_int()
            driver.call("cuStreamIsCapturing", ctypes.c_void_p(self.stream), ctypes.byref(status))
        except driver.DriverError:
            return True  # The launch is about to fail in the same way.
        return bool(status.value)


class Listener(Protocol):
    """Its methods run inside the driver's functions, so they must not raise."""

    def before_launch(self, launch: DriverLaunch) -> None: ...

    def after_launch(self, *, succeeded: bool) -> None: ...

    def before_capture(self, stream: int) -> None: ...

    def after_capture(self, stream: int) -> None: ...

    def on_wait(self, *, is_before: bool) -> None: ...

    def before_sharing_memory(self) -> None: ...

    def before_pinning_memory(self) -> None: ...

    def before_context_may_end(self) -> None: ...

    def on_context_ending(self, context: int) -> None:
        """CUPTI forbids flushing its records in here, so the counters are given back before."""

    def on_module_loaded(self, image: bytes) -> None: ...

    def on_nvtx_call(self, function: str, parameters: int, answer: int) -> None: ...


class _Subscriber:
    """CUPTI allows one subscriber in a process."""

    def __init__(self, on_callback: Callable[[int, int, int, int], None]) -> None:
        self._callback = structures.ApiCallback(on_callback)
        self._handle = ctypes.c_void_p()

    def close(self) -> None:
        with suppress(CuptiError):
            call("cuptiUnsubscribe", self._handle)

    def _subscribe(self, watched: Iterable[tuple[int, int]]) -> None:
        """To each pair of a domain and a callback's number in it."""
        call("cuptiSubscribe", ctypes.byref(self._handle), self._callback, None)
        for domain, number in watched:
            self._watch(domain, number, True)

    def _watch(self, domain: int, number: int, is_on: bool) -> None:
        call("cuptiEnableCallback", int(is_on), self._handle, domain, number)


class Subscription(_Subscriber):
    def __init__(self, listener: Listener) -> None:
        super().__init__(self._on_callback)
        self._listener = listener
        functions = _LAUNCHES | CAPTURE_BEGINNINGS | CAPTURE_ENDS | CONTEXT_ENDS | MEMORY_SHARING | MEMORY_PINNING
        resources = (
            structures.CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
            structures.CUPTI_CBID_RESOURCE_MODULE_LOADED,
        )
        watched = [
            *((structures.CUPTI_CB_DOMAIN_DRIVER_API, number) for number in functions),
            *((structures.CUPTI_CB_DOMAIN_RESOURCE, number) for number in resources),
            *((structures.CUPTI_CB_DOMAIN_NVTX, number) for number in NVTX_CALLS),
        ]
        self._subscribe(watched)

    def watch_launches(self, is_on: bool) -> None:
        for number in _LAUNCHES:
            self._watch(structures.CUPTI_CB_DOMAIN_DRIVER_API, number, is_on)

    def watch_waits(self, is_on: bool) -> None:
        for number in WAITS:
            with suppress(CuptiError):  # CUDA 12 lacks one of them.
                self._watch(structures.CUPTI_CB_DOMAIN_DRIVER_API, number, is_on)

    def _on_callback(self, _user_data: int, domain: int, number: int, address: int) -> None:
        if domain == structures.CUPTI_CB_DOMAIN_DRIVER_API:
            self._on_driver_call(number, structures.CallbackData.from_address(address))
        elif domain == structures.CUPTI_CB_DOMAIN_NVTX:
            data = structures.NvtxData.from_address(address)
            self._listener.on_nvtx_call(NVTX_CALLS[number], data.functionParams or 0, data.functionReturnValue or 0)
        elif number == structures.CUPTI_CBID_RESOURCE_MODULE_LOADED:
            _hand_over_module(address, self._listener.on_module_loaded)
        else:
            self._listener.on_context_ending(structures.ResourceData.from_address(address).context or 0)

    def _on_driver_call(self, number: int, data: Any) -> None:
        is_before = data.callbackSite == structures.CUPTI_API_ENTER
        if number in _LAUNCHES:
            if is_before:
                self._listener.before_launch(_launch_of(data, _LAUNCHES[number]))
            else:
                self._listener.after_launch(succeeded=not data.functionReturnValue[0])
        elif number in WAITS:
            self._listener.on_wait(is_before=is_before)
        elif number in MEMORY_SHARING:
            self._listener.before_sharing_memory()
        elif number in MEMORY_PINNING:
            self._listener.before_pinning_memory()
        elif number in CONTEXT_ENDS:
            if is_before:
                self._listener.before_context_may_end()
        else:
            stream = structures.CaptureArguments.from_address(data.functionParams).hStream or 0
            if number in CAPTURE_BEGINNINGS and is_before:
                self._listener.before_capture(stream)
            elif not is_before and (number in CAPTURE_ENDS or data.functionReturnValue[0]):
                self._listener.after_capture(stream)


class ModuleSubscription(_Subscriber):
    """It hears only of modules, and so costs a launch nothing."""

    def __init__(self, on_module_loaded: Callable[[bytes], None]) -> None:
        super().__init__(lambda _user_data, _domain, _number, address: _hand_over_module(address, on_module_loaded))

    def open(self) -> None:
        self._subscribe([(structures.CUPTI_CB_DOMAIN_RESOURCE, structures.CUPTI_CBID_RESOURCE_MODULE_LOADED)])


def _hand_over_module(address: int, on_module_loaded: Callable[[bytes], None]) -> None:
    module = structures.ModuleData.from_address(structures.ResourceData.from_address(address).resourceDescriptor)
    if module.pCubin:
        on_module_loaded(ctypes.string_at(module.pCubin, module.cubinSize))


def _launch_of(data: Any, function: str) -> DriverLaunch:
    if is_graph := function.startswith("cuGraphLaunch"):
        kind = structures.GraphLaunchArguments
    else:
        kind = structures.LaunchKernelExArguments if "KernelEx" in function else structures.LaunchKernelArguments
    arguments = kind.from_address(data.functionParams)
    config = arguments.config.contents if "KernelEx" in function else arguments
    return DriverLaunch(
        context=data.context or 0,
        stream=config.hStream or (_DEFAULT_STREAM_OF_THE_THREAD if function.endswith("_ptsz") else 0),
        symbol=None if is_graph else (data.symbolName or b"kernel").decode(errors="replace"),
        sizes=() if is_graph else _sizes_of(config),
        dynamic_shared_bytes=0 if is_graph else config.sharedMemBytes,
        function=None if is_graph else arguments.f,
        correlation=data.correlationId,
    )
