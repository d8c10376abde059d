"""The one table of what each hook needs of torch, Inductor, Triton, Proton and transformers, and of what is lost.

Most of these names are private to their library, so any release may change them. A profiled process checks a hook
before it installs it, `ncu-flops doctor` checks them all, and so do the tests.
"""

import dis
import logging
import pkgutil
import re
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from types import CodeType
from typing import Any, NamedTuple

OLDEST_TORCH = (2, 10)
# The libraries whose versions a result names.
LIBRARY_NAMES = {"torch": "torch", "triton": "Triton"}


class Hook(NamedTuple):
    # The package whose import shows that the program may need the hook.
    package: str
    # The hook is checked and installed once the program has imported this module.
    module: str
    # Separated by spaces. Each is a dotted path inside `module`, or "another.module:path".
    names: str
    # What the user loses without the hook, as the second half of a sentence.
    loss: str
    # The hook also relies on behaviour that no name reveals, and that torch has had since OLDEST_TORCH.
    needs_recent_torch: bool = False

    @property
    def library(self) -> str:
        return self.package.partition(".")[0]


_AUTOTUNER = "triton.runtime.autotuner"
_INDUCTOR_KERNELS = "torch._inductor.runtime.triton_heuristics"
_MODES = "torch.utils._python_dispatch"

OPERATORS = Hook(
    "torch",
    "torch",
    f"{_MODES}:TorchDispatchMode.ignore_compile_internals {_MODES}:TorchDispatchMode.supports_higher_order_operators "
    f"{_MODES}:_get_current_dispatch_mode_stack _ops.OpOverload._op_dk _ops.OpOverload._schema _C.DispatchKey "
    "_C._dispatch_has_kernel _C._dispatch_has_kernel_for_dispatch_key _C._get_fp32_precision_getter Tag.inplace_view "
    "_C.DispatchKeySet.has _C._ForceDispatchKeyGuard _C._RestorePythonTLSSnapshot _C._dispatch_tls_local_include_set "
    "compiler.is_dynamo_compiling "
    f"_C._dispatch_tls_local_exclude_set _C._dispatch_tls_is_dispatch_key_included {_MODES}:_disable_current_modes",
    "kernels are counted without operators, and only regions can give them formulas",
    needs_recent_torch=True,
)
PYTORCH_FORMULAS = Hook(
    "torch",
    "torch.utils.flop_counter",
    "flop_registry",
    "formulas that were registered with PyTorch are not used",
)
EQUAL_CALLS = Hook(
    "torch",
    "torch",
    "_C._get_cudnn_enabled _C._get_cudnn_benchmark _C._get_cudnn_deterministic _C._get_deterministic_algorithms "
    "_C._get_blas_preferred_backend _C._get_cublas_allow_fp16_reduced_precision_reduction "
    "_C._get_cublas_allow_bf16_reduced_precision_reduction _C._get_cublas_allow_fp16_accumulation",
    "equal calls of an operator are all profiled, which takes longer",
)
MODULES = Hook(
    "torch",
    "torch",
    "nn.Module._call_impl _C._current_graph_task_id _C._current_autograd_node _C._autograd._get_sequence_nr "
    "autograd.graph._engine_run_backward optim.Optimizer.profile_hook_step.wrapper "
    "torch.utils.weak:WeakIdKeyDictionary",
    "operators have no module and no phase, and MFU includes recomputed work",
)
RECOMPUTATION = Hook(
    "torch",
    "torch.utils.checkpoint",
    "CheckpointFunction.backward _checkpoint_without_reentrant_generator.recompute_fn",
    "recomputed work may be shown as part of the backward pass, and MFU then includes it",
)
STEPS = Hook(
    "torch",
    "torch",
    "torch.optim.optimizer:register_optimizer_step_post_hook compiler.is_dynamo_compiling "
    f"optim.Optimizer.profile_hook_step.wrapper _C._current_graph_task_id {_MODES}:_pop_mode {_MODES}:_push_mode "
    "utils.data.dataloader._BaseDataLoaderIter.__next__",
    "optimizer steps are not counted, and --step finds none",
)
CUDA_GRAPHS = Hook(
    "torch",
    "torch",
    "cuda.CUDAGraph.capture_begin cuda.CUDAGraph.capture_end cuda.CUDAGraph.replay",
    "the kernels that a CUDA graph replays have no operator and no formula",
)
FAKE_GPU = Hook(
    "torch",
    "torch",
    "torch._subclasses.fake_tensor:FakeTensorMode torch._subclasses.fake_tensor:FakeTensor.device "
    "torch._subclasses.fake_tensor:DataDependentOutputException torch.utils._device:DeviceContext "
    f"torch.utils._device:_device_constructors {_MODES}:_disable_current_modes _C._nn._parse_to "
    "_C._is_torch_function_mode_enabled _C.DisableTorchFunction _C._swap_tensor_impl "
    "_C._functorch.get_unwrapped "
    "_C._functorch.is_functorch_wrapped_tensor autograd._engine_run_backward _utils._restore_device_fake_mode "
    "utils.data.DataLoader._get_iterator torch._subclasses.fake_tensor:DynamicOutputShapeException "
    "torch._subclasses.fake_tensor:UnsupportedOperatorException jit._state.disable nn.Module._apply "
    "torch._subclasses.fake_tensor:FakeTensorConverter.from_meta_and_device",
    "estimate cannot run",
    needs_recent_torch=True,
)
FAKE_FLEX_ATTENTION = Hook(
    "torch",
    "torch.nn.attention.flex_attention",
    "flex_attention_hop torch._dynamo._trace_wrapped_higher_order_op:TransformGetItemToIndex",
    "estimate cannot count flex attention",
)
FAKE_RANKS = Hook(
    "torch",
    "torch.distributed.distributed_c10d",
    "_new_process_group_helper _get_default_timeout default_pg_timeout ProcessGroup.unbox "
    "torch.distributed:Reducer._rebuild_buckets torch.distributed:_verify_params_across_processes "
    "torch._C._distributed_c10d:_create_work_from_future",
    "estimate cannot run a script that uses NCCL",
)
FAKE_SHARDING = Hook(
    "torch",
    "torch.distributed.tensor._sharding_prop",
    "ShardingPropagator._propagate_tensor_meta_non_cached",
    "an estimate also counts the calls with which DTensor works out shapes",
)
DYNAMO_TRIALS = Hook(
    "torch._dynamo",
    "torch._dynamo.convert_frame",
    "_compile",
    "kernels that torch.compile launches while it compiles are counted as the program's work",
)
# The backward graph is compiled on its first use, outside Dynamo.
INDUCTOR_COMPILER_TRIALS = Hook(
    "torch._inductor",
    "torch._inductor.compile_fx",
    "_compile_fx_inner",
    "kernels that Inductor launches while it compiles a backward pass are counted as the program's work",
)
INDUCTOR_TRIALS = Hook(
    "torch._inductor",
    _INDUCTOR_KERNELS,
    "CachingAutotuner.bench CachingAutotuner.autotune_to_one_config CachingAutotuner.coordinate_descent_tuning",
    "the trial launches of Inductor's autotuner are counted as the program's work",
)
INDUCTOR_KERNELS = Hook(
    "torch._inductor",
    _INDUCTOR_KERNELS,
    "CachingAutotuner.run CachingAutotuner.fn CachingAutotuner.inductor_meta CachingAutotuner.triton_meta "
    "CachingAutotuner.heuristic_type CachingAutotuner.launchers HeuristicType.POINTWISE HeuristicType.REDUCTION "
    "HeuristicType.PERSISTENT_REDUCTION HeuristicType.USER_AUTOTUNE HeuristicType.TEMPLATE",
    "the kernels that Inductor generates have no operator and no formula",
)
TRITON_TRIALS = Hook(
    "triton",
    _AUTOTUNER,
    "Autotuner._bench",
    "the trial launches of Triton's autotuner are counted as the program's work",
)
TRITON_KERNELS = Hook(
    "triton",
    "triton.runtime.jit",
    "JITFunction.run JITFunction.fn JITFunction.src JITFunction.params JITFunction.arg_names "
    "JITFunction.launch_metadata KernelParam.name KernelParam.default KernelParam.has_default "
    "KernelParam.is_constexpr",
    "Triton kernels have no operator and no formula",
)
TRITON_CODE = Hook(
    "triton",
    "triton.runtime.jit",
    "JITFunction.pre_run_hooks triton.compiler:CompiledKernel.asm",
    "Triton kernels are not launched again, so some of their counts may be unknown",
)
INDUCTOR_CODE = Hook(
    "torch._inductor",
    _INDUCTOR_KERNELS,
    "triton_cache_dir CachingAutotuner.launchers CachingAutotuner.mutated_arg_names",
    "Inductor's kernels are not launched again, so some of their counts may be unknown",
)
REPEATS = Hook(
    "torch",
    "torch",
    "_C._construct_storage_from_data_pointer _C._DisableTorchDispatch _C.DisableTorchFunction _C._DisableAutocast "
    "_C._DisableFuncTorch _C._set_conj _C._set_neg _C._set_fp32_precision_setter _C._current_graph_task_id "
    "Generator.clone_state Generator.graphsafe_set_state autograd.Variable._execution_engine.queue_callback",
    "calls are not made again, so some of their counts may be unknown",
)
GRAPH_WARM_UP = Hook(
    "torch._inductor",
    "torch._inductor.cudagraph_trees",
    "CUDAWarmupNode.run",
    "a CUDA graph of torch.compile may be one row, with no scalar count",
)
TORCH_PROFILER = Hook(
    "torch",
    "torch.autograd.profiler",
    "_prepare_profiler _enable_profiler _is_profiler_enabled ProfilerActivity.CUDA",
    "torch.profiler may spoil the kernels' times",
)
PROTON_SCOPES = Hook(
    "triton.profiler",
    "triton.profiler.scope",
    "scope._enter_scope scope._exit_scope scope.name scope.metrics enter_scope exit_scope",
    "the FLOPs and bytes that Proton's scopes declare are not used",
)
TRITON_CONFIGS = Hook(
    "triton",
    _AUTOTUNER,
    "Autotuner.run Autotuner.fn Autotuner.base_fn Autotuner.cache Autotuner.configs Autotuner.best_config "
    "Config.all_kwargs",
    "bench cannot name the config that Triton's autotuner chose, and may profile another one than it timed",
)
INDUCTOR_CONFIGS = Hook(
    "torch._inductor",
    _INDUCTOR_KERNELS,
    "CachingAutotuner.run CachingAutotuner.fn CachingAutotuner.inductor_meta CachingAutotuner.launchers "
    "CachingAutotuner.configs",
    "bench cannot name the config that Inductor chose, or check that it profiles the one that it timed",
)
GENERATION = Hook(
    "transformers",
    "transformers.generation.utils",
    "GenerationMixin.generate GenerationMixin._sample GenerationMixin._beam_search GenerationMixin._assisted_decoding "
    "GenerationMixin._has_unfinished_sequences StoppingCriteriaList.__call__",
    "the prefill and the decode steps of generate are not shown apart",
)

HOOKS = tuple(value for value in list(globals().values()) if isinstance(value, Hook))

# Only --equal-launches needs these, so `doctor` does not import their libraries to check them.
NUMBA_KERNELS = Hook(
    "numba.cuda",
    "numba.cuda.dispatcher",
    "_LaunchConfiguration.__call__ _LaunchConfiguration.dispatcher _LaunchConfiguration.griddim "
    "_LaunchConfiguration.blockdim _LaunchConfiguration.sharedmem",
    "equal launches of Numba's kernels are all profiled, which takes longer",
)
CUPY_KERNELS = Hook(
    "cupy", "cupy", "RawKernel.name", "equal launches of CuPy's kernels are all profiled, which takes longer"
)


def version_of(library: str) -> str:
    """The version of a library that has been imported."""
    return str(getattr(sys.modules.get(library), "__version__", "of an unknown version"))


def with_version(library: str) -> str:
    return f"{LIBRARY_NAMES.get(library, library)} {version_of(library)}"


def obstacle(hook: Hook) -> str | None:
    """Why the hook cannot work with the installed library, or None if it can. This imports the hook's module."""
    try:
        import_module(hook.module)
    except Exception as error:  # Importing a module can raise anything.
        logging.getLogger(__name__).debug("%s cannot be imported", hook.module, exc_info=True)
        return f"{hook.module} cannot be imported ({type(error).__name__}: {error})"
    missing = [name for name in hook.names.split() if not _exists(name if ":" in name else f"{hook.module}:{name}")]
    library = with_version(hook.library)
    numbers = tuple(map(int, re.findall(r"\d+", version_of(hook.library))[:2]))
    if hook.needs_recent_torch and numbers and numbers < OLDEST_TORCH:
        return f"{library} is older than {'.'.join(map(str, OLDEST_TORCH))}, the oldest that ncu-flops supports"
    return f"{library} has no {', '.join(name.rpartition(':')[2] for name in missing)}" if missing else None


def missing_module(hook: Hook) -> str | None:
    """Says so if the hook's imported package no longer holds its module. This imports nothing."""
    name, folders = hook.package, getattr(sys.modules[hook.package], "__path__", [])
    for part in () if hook.module in sys.modules else hook.module.removeprefix(hook.package).split(".")[1:]:
        name = f"{name}.{part}"
        # Given the whole name, the finder would look for a namespace package's parent among the imported modules.
        if (spec := PathFinder.find_spec(part, folders)) is None:
            return f"{with_version(hook.library)} has no module {name}"
        folders = list(spec.submodule_search_locations or ())
    return None


def fault_message(hook: Hook, cause: str) -> str:
    return f"{cause}, so {hook.loss}."


def _exists(name: str) -> bool:
    module, _, path = name.partition(":")
    owner_path, _, last = path.rpartition(".")
    try:
        owner = pkgutil.resolve_name(f"{module}:{owner_path}")
        return hasattr(owner, last) or any(_creates(code, last) for code in _code_of(owner))
    except Exception:
        logging.getLogger(__name__).debug("%s cannot be found", name, exc_info=True)
        return False


def _code_of(owner: Any) -> list[CodeType]:
    """The code of a function, or of a class's methods."""
    functions = [each for kind in owner.__mro__ for each in vars(kind).values()] if isinstance(owner, type) else [owner]
    for function in functions:
        if hasattr(function, "__wrapped__"):
            functions.append(function.__wrapped__)
    return [function.__code__ for function in functions if isinstance(getattr(function, "__code__", None), CodeType)]


def _creates(code: CodeType, name: str) -> bool:
    """An instance's attributes and a function's inner functions appear only when code runs, so the code is read."""
    # A constant is an inner function, or a name that is given to `setattr`.
    if any(getattr(each, "co_name", each) == name for each in code.co_consts if isinstance(each, CodeType | str)):
        return True
    steps = dis.get_instructions(code) if name in code.co_names else ()
    return any(step.opname == "STORE_ATTR" and step.argval == name for step in steps)
