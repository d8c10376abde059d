"""Finds libcupti, and loads the libraries that belong with it."""

import ctypes
import filecmp
import glob
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

_FILE_NAME = re.compile(r"libcupti[^/]*\.so[.\d]*$")
# Below a folder of Python's search path. A build of torch that links its own copy keeps it in torch/lib.
_IN_PACKAGES = ("torch/lib", "nvidia/cu[0-9]*/lib", "nvidia/cuda_cupti/lib")
_IN_TOOLKITS = ("lib", "lib64", "extras/CUPTI/lib64")
# libcupti opens these by their bare names. That gives it the first copy that the process has loaded, or else a
# Toolkit's or none. It does not notice a copy of another version.
TARGET, HOST = "libnvperf_target.so", "libnvperf_host.so"
_RTLD_DI_ORIGIN, _PATH_MAX = 6, 4096


def find() -> str | None:
    """The copy that the program has loaded, or else the one that it would load."""
    return next((path for path in _candidates() if _FILE_NAME.search(path)), None)


def companion(libcupti: str, name: str) -> str | None:
    return min(glob.glob(glob.escape(os.path.join(os.path.dirname(libcupti), name)) + "*"), default=None)


def load_host_first() -> None:
    """Call it before another library loads its own copy by a full path. Each then keeps to its own."""
    if (libcupti := find()) and (path := companion(libcupti, HOST)):
        # Counting reports the failure, and nothing else needs this library.
        with suppress(OSError):
            ctypes.CDLL(path)


def other_version_ahead_of(own: ctypes.CDLL, name: str) -> str | None:
    """The file that libcupti would get for `name` in place of `own`, unless it has the same content."""
    with suppress(OSError):
        if (first := ctypes.CDLL(name, os.RTLD_NOLOAD))._handle != own._handle:
            folder = ctypes.create_string_buffer(_PATH_MAX)
            ctypes.CDLL("libdl.so.2").dlinfo(ctypes.c_void_p(first._handle), _RTLD_DI_ORIGIN, folder)
            path = os.path.join(os.fsdecode(folder.value), name)
            return None if filecmp.cmp(path, own._name) else path
    return None


def _candidates() -> Iterator[str]:
    with suppress(OSError), open("/proc/self/maps", encoding="utf-8", errors="surrogateescape") as maps:
        yield from [line.split(maxsplit=5)[-1].rstrip("\n") for line in maps if "libcupti" in line]
    for packages in filter(None, sys.path):
        found = [path for folder in _IN_PACKAGES for path in _files_in(packages, folder)]
        # Where wheels for two CUDA versions are installed, torch's must be the one.
        suffix = f".so.{_cuda_major_of_torch(packages)}" if len(found) > 1 else ""
        yield from sorted(found, key=lambda path: not path.endswith(suffix))
    for folder in filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)):
        yield from _files_in(folder, "")
    for root in filter(None, (sys.prefix, *map(os.environ.get, ("CUDA_HOME", "CUDA_PATH")), "/usr/local/cuda")):
        yield from (path for folder in _IN_TOOLKITS for path in _files_in(root, folder))


def _files_in(root: str, folder_pattern: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(root), folder_pattern, "libcupti*.so*")), reverse=True)


def _cuda_major_of_torch(packages: str) -> str | None:
    with suppress(OSError), open(os.path.join(packages, "torch", "version.py"), encoding="utf-8") as file:
        if match := re.search(r"^cuda\b.*= *['\"](\d+)", file.read(), re.MULTILINE):
            return match[1]
    return None
