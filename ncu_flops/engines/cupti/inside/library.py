"""Loads and calls libcupti, and turns its status codes into named causes."""

import ctypes
import re
import sys
from contextlib import suppress
from functools import cache
from typing import Any, Literal

from ncu_flops.cuda import cupti_files, driver
from ncu_flops.engines.cupti.inside.structures import PARAMS
from ncu_flops.model.errors import MachineError

Cause = Literal[
    "no_library", "old_library", "no_gpu", "no_permission", "busy", "library_in_use", "unsupported", "no_room", "failed"
]
# The cause of a fault that is no error: another process has had a turn with the counters.
SHARED_GPU = "shared_gpu"

# From this version on, even the functions that use no GPU crash or fail where there is no driver.
_FIRST_THAT_NEEDS_A_DRIVER = 130200
IN_USE = (
    "another tool, such as ncu, Nsight Systems or torch.profiler, already uses CUPTI in this process.\n"
    "Count in a process in which that tool has not run."
)
_UNSUPPORTED = "CUPTI cannot read this GPU's counters here ({status}).\nUpgrade CUPTI, or try --engine ncu."
_CAUSES: dict[str, tuple[Cause, str]] = {
    "PRIVILEGES": ("no_permission", driver.NO_PERMISSION),
    "HARDWARE_BUSY": ("busy", driver.COUNTERS_BUSY),
    "MULTIPLE_SUBSCRIBERS|OLD_PROFILER": ("library_in_use", IN_USE),
    # The last is how CUPTI 12 refuses a chip that is newer than itself.
    "NOT_SUPPORTED|INVALID_CHIP_NAME|HostInitialize .*INVALID_PARAMETER": ("unsupported", _UNSUPPORTED),
    "NOT_INITIALIZED|NOT_COMPATIBLE": (
        "unsupported",
        "{path} cannot start ({status}). It needs libnvperf_host.so beside it, and a driver that is as new as itself."
        "\n{install}",
    ),
}
_FAILED = (
    "CUPTI failed in {function} ({status}).\nA kernel may have crashed, or another tool, such as DCGM or another "
    "profiler, may hold the counters. Check with ncu-flops doctor --engine cupti."
)


class CuptiError(MachineError):
    """The message names the cause and the next step. `cause` names it for code."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


@cache
def library() -> ctypes.CDLL:
    if not (path := cupti_files.find()):
        raise CuptiError("no_library", f"there is no libcupti for {sys.executable}.\n{_how_to_install()}")
    loaded = _load(path)
    if not all(hasattr(loaded, function) for function in PARAMS):
        raise CuptiError(
            "old_library",
            f"{path} is older than CUPTI 12.6, the first with a range profiler.\n"
            "Install a build of your framework for CUDA 12.6 or newer, or use --engine ncu.",
        )
    version = ctypes.c_uint32()
    loaded.cuptiGetVersion(ctypes.byref(version))
    if version.value >= _FIRST_THAT_NEEDS_A_DRIVER and not _driver_version():
        raise CuptiError("no_gpu", f"{path} needs an NVIDIA driver, and none is installed.\nInstall the driver.")
    return loaded


@cache
def load_companions() -> None:
    """They are large, and only the functions that count need them."""
    for name in (cupti_files.TARGET, cupti_files.HOST):
        path = cupti_files.companion(library()._name, name)
        if path and (other := cupti_files.other_version_ahead_of(_load(path), name)):
            raise CuptiError(
                "library_in_use",
                f"another tool has loaded {other} in this process, and CUPTI would take that for its own version.\n"
                "Count in a process in which that tool has not run.",
            )


def _load(path: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise CuptiError("no_library", f"{path} does not load ({error}).\n{_how_to_install()}") from error


def _driver_version() -> str | None:
    with suppress(driver.DriverError):
        return driver.cuda_version()
    return None


def _how_to_install() -> str:
    """The newest CUPTI may be too new for the driver."""
    version = _driver_version() or "13.0"
    package = "nvidia-cuda-cupti-cu12" if version.startswith("12.") else "nvidia-cuda-cupti"
    return f"Run: pip install '{package}=={version}.*', or use --engine ncu."


def call(function: str, *args: Any) -> None:
    if code := getattr(library(), function)(*args):
        name = ctypes.c_char_p()
        library().cuptiGetResultString(code, ctypes.byref(name))
        raise error_for(function, (name.value or b"status %d" % code).decode())


def call_with_params(function: str, **fields: Any) -> Any:
    """Calls a function whose one argument is a structure, and returns that structure with its outputs filled in."""
    load_companions()
    kind = PARAMS[function]
    last = getattr(kind, kind._fields_[-1][0])
    params = kind(structSize=last.offset + last.size, **fields)
    call(function, ctypes.byref(params))
    return params


def error_for(function: str, status: str) -> CuptiError:
    unnamed: tuple[Cause, str] = ("failed", _FAILED)
    failure = f"{function} {status}"
    cause, message = next((found for sign, found in _CAUSES.items() if re.search(sign, failure)), unnamed)
    return CuptiError(
        cause, message.format(function=function, status=status, path=library()._name, install=_how_to_install())
    )
