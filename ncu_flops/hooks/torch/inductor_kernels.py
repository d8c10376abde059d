"""Labels the Triton kernels that Inductor generates. Compiled code stays compiled: only their launches are wrapped."""

import re
from collections.abc import Hashable
from functools import partial, wraps
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from ncu_flops.formulas.inductor import FusedKernel
from ncu_flops.formulas.precedence import Sources
from ncu_flops.formulas.registry import registered, users_work
from ncu_flops.hooks.kernel_constants import constants_of
from ncu_flops.hooks.runtime.calls import CallFacts
from ncu_flops.hooks.runtime.launch_keys import launch_key
from ncu_flops.hooks.runtime.repeatable import Repeatable
from ncu_flops.hooks.runtime.session import Session
from ncu_flops.hooks.torch.call_keys import arguments_key
from ncu_flops.hooks.torch.flex_kernels import flex_kernel_flops, is_flex_kernel
from ncu_flops.hooks.torch.operator_call import kernel_signature, peak_type, tensors_of
from ncu_flops.hooks.torch.repeats import repeatable_kernel
from ncu_flops.model.signature import Work

# The other kinds, which are templates such as flex attention and users' own kernels, can branch on their data.
_KINDS_WITH_FIXED_WORK = ("POINTWISE", "REDUCTION", "PERSISTENT_REDUCTION")
_INDEX_TYPES = (torch.int32, torch.int64)
# With these, a user's kernel can print, or reach memory that is none of its arguments'.
_OTHER_EFFECTS = re.compile(r"pointer_type|pi32_t|reinterpret|_print|\bprint\(|inline_asm|extern|nvshmem")


def install(session: Session, heuristics: ModuleType) -> None:
    run = heuristics.CachingAutotuner.run

    @wraps(run)
    def labelled_run(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        execute = partial(run, tuner, *args, **kwargs)
        if not session.calls.are_wanted:
            return execute()
        if (name := session.calls.attempt("a kernel of Inductor's", partial(_name, tuner), None)) is None:
            return session.calls.run_unknown("Inductor kernel", execute)
        describe = partial(_describe, tuner, name, args)
        find_key = partial(_key, tuner, args, assume_equal=session.options.equal_launches)
        return session.calls.run(name, execute, describe, find_key, partial(repeatable, tuner, args, kwargs))

    def repeatable(tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Repeatable | None:
        is_users = tuner.heuristic_type.name == "USER_AUTOTUNE"
        if is_users and _OTHER_EFFECTS.search(_file_of(tuner).read_text(errors="replace")):
            return None
        named = () if is_users else zip(_argument_names(tuner), args, strict=False)
        only_read = [
            value for name, value in named if name.startswith("in_ptr") and name not in tuner.mutated_arg_names
        ]
        cubins = partial(_cubins, heuristics, tuner)
        return repeatable_kernel(session, partial(run, tuner), (args, kwargs), cubins, only_read)

    heuristics.CachingAutotuner.run = labelled_run


def _name(tuner: Any) -> str:
    return str(tuner.inductor_meta.get("kernel_name") or tuner.fn.__name__)


def _key(tuner: Any, args: tuple[Any, ...], *, assume_equal: bool) -> Hashable | None:
    kind, has_atomics = tuner.heuristic_type.name, "atomic" in tuner.fn.src
    if kind in _KINDS_WITH_FIXED_WORK and not has_atomics:
        return tuner.fn.src, arguments_key(args)
    # Flex attention and grouped products are steered by tensors of indices. A plain product or convolution has none.
    if kind == "TEMPLATE" and not has_atomics and not any(each.dtype in _INDEX_TYPES for each in tensors_of(args)):
        return tuner, arguments_key(args)
    # One source of a user's gives a kernel for each set of constants, and each has its own tuner.
    return (tuner, key) if assume_equal and (key := launch_key(args)) else None


def _cubins(heuristics: ModuleType, tuner: Any) -> list[bytes]:
    cache = Path(heuristics.triton_cache_dir(tuner.triton_meta.get("device", 0)))
    return [file.read_bytes() for each in tuner.launchers for file in cache.glob(f"{each.cache_hash}/*.cubin")]


def _argument_names(tuner: Any) -> list[str]:
    return [name for name, declared in tuner.triton_meta["signature"].items() if declared != "constexpr"]


def _file_of(tuner: Any) -> Path:
    """A kernel that was compiled in another process keeps only its module's name, which ends in the file's key."""
    from torch._inductor.codecache import get_path

    return Path(get_path(tuner.fn.__module__.rpartition(".")[2], "py")[2])


def _constants(tuner: Any) -> dict[str, Any]:
    return dict(tuner.triton_meta.get("constants", {}) | tuner.launchers[0].config.kwargs)


def _describe(tuner: Any, name: str, args: tuple[Any, ...], _output: Any) -> CallFacts:
    signature = kernel_signature(name, args)
    names = _argument_names(tuner)
    source, kind = tuner.fn.src, tuner.heuristic_type.name
    is_flex = kind == "TEMPLATE" and is_flex_kernel(source)

    def by_registered() -> Work | None:
        # Inductor numbers its copies of a user's kernel.
        if not (found := registered(name, tuner.fn.__name__, name.rpartition("_")[0], by_last_name=True)):
            return None
        named = _constants(tuner) | dict(zip(names, args, strict=False))
        return users_work(name, lambda: found.formula(*(named[key] for key in tuner.fn.arg_names)))

    def by_source_code() -> Work | None:
        if kind == "USER_AUTOTUNE":
            return None
        specs = dict(zip(names, signature.args, strict=False))
        kernel = FusedKernel(source, specs, tuner.inductor_meta, is_template=kind == "TEMPLATE")
        if is_flex:
            named = tuner.triton_meta.get("constants", {}) | dict(zip(names, args, strict=False))
            return Work(flex_kernel_flops(source, _file_of(tuner), named), kernel.bytes())
        return kernel.work()

    work = Sources(registered=by_registered, inductor=by_source_code).work()
    kept = signature.arguments
    if kind not in _KINDS_WITH_FIXED_WORK:
        kept = kept._replace(constants=constants_of(source, _constants(tuner)))
    return CallFacts(work, kept, peak_type(signature, has_product=is_flex or "tl.dot" in source))
