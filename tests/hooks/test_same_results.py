"""A program computes under our dispatch mode what it computes alone."""

import copy
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from ncu_flops.hooks.torch.counter import count_call
from ncu_flops.hooks.torch.dispatch import OperatorMode
from ncu_flops.hooks.torch.tensor_layouts import Layouts

REAL = torch.randn(4, 4, generator=torch.Generator().manual_seed(0))
COMPLEX = torch.complex(REAL, REAL.flip(0))


COMPILED_CONSTRUCTORS = """
import sys
if sys.argv[1] == "after Dynamo":
    import torch._dynamo
import contextlib, torch
watcher = contextlib.nullcontext()
if sys.argv[1] != "alone":
    from ncu_flops.hooks.torch.counter import _WorkCounter
    watcher = _WorkCounter()
class Plain(torch.Tensor):
    pass
class Own(torch.Tensor):
    def __new__(cls, x):
        return torch.Tensor.__new__(cls, x)
def show(graph, inputs):
    print(len(graph.graph.nodes))
    return graph
with watcher:
    for function in (lambda x: Own(x.sin()) * 2, lambda x: x.sin() * Plain([1.0, 2.0])):
        print(torch.compile(function, backend=show)(torch.ones(2)))
"""


class Watcher(OperatorMode):
    def __init__(self, is_on):
        super().__init__()
        self.is_on = is_on

    def is_watching(self):
        return self.is_on

    def run(self, call):
        return self.execute(call)


class ProgramsOwnMode(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


class Tagged(torch.Tensor):
    pass


class Weight(nn.Parameter):
    pass


class Packed(torch.Tensor):
    """Like a quantized weight, it hands its products to a custom operator."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        made = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        made.inner = inner
        return made

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return product(*tree_map_only(Packed, lambda each: each.inner, args))


@torch.library.custom_op("same_results::product", mutates_args=())
def product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a @ b.mH


@torch.library.custom_op("same_results::product_in_fp32", mutates_args=())
def product_in_fp32(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a @ b


@torch.library.custom_op("same_results::without_autocast", mutates_args=())
def without_autocast(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    with torch.autocast("cpu", enabled=False):
        return product(a, b)


@torch.library.custom_op("same_results::row_gradients", mutates_args=())
def row_gradients(a: torch.Tensor) -> torch.Tensor:
    return torch.func.vmap(torch.func.grad(lambda row: row.sin().sum()))(a)


product_in_fp32.register_autocast("cpu", torch.float32)
LIBRARY = torch.library.Library("same_results", "FRAGMENT")
LIBRARY.define("no_backward(Tensor a) -> Tensor")
LIBRARY.impl("no_backward", torch.sin, "CPU")


def gradient(function):
    x = REAL.clone().requires_grad_()
    return torch.autograd.grad(function(x).sum(), x)[0]


def inside(context, function, *args):
    with context:
        return function(*args)


def autocast(function, *args):
    return inside(torch.autocast("cpu"), function, *(args or (REAL, REAL)))


def attend_with_a_causal_bias():
    keys = REAL[None, None]
    return scaled_dot_product_attention(keys[:, :, :2], keys, keys, causal_lower_right(2, 4))


def tagged_sine(x):
    return Tagged(x.sin()) * 2


def version_after_foreach():
    torch._foreach_add_([x := REAL.clone()], 1)
    return torch.tensor(x._version)


PROGRAMS = {
    "a subclass of a list": lambda: Tagged([1.0, 2.0]),
    "a subclass of a tensor": lambda: Tagged(REAL) @ REAL,
    "a gradient through a subclass": lambda: gradient(lambda x: Tagged(x * x)),
    "a subclass in compiled code": lambda: torch.compile(tagged_sine, backend="eager", fullgraph=True)(REAL),
    "a causal bias": attend_with_a_causal_bias,
    "the data of a subclass": lambda: (REAL.as_subclass(Tagged).data, Weight(REAL).data),
    "a copy of a parameter's subclass": lambda: copy.deepcopy(Weight(REAL)),
    "a lazy module": lambda: nn.LazyLinear(3).float()(REAL),
    "known zeros and a number": lambda: (gradient(torch.sgn) + 1, 2.5 - gradient(torch.sgn)),
    "a version after foreach": version_after_foreach,
    "a complex pseudo-inverse": lambda: torch.linalg.pinv(COMPLEX),
    "complex products in inference": lambda: inside(torch.inference_mode(), torch.linalg.vecdot, COMPLEX, COMPLEX),
    "a Hermitian FFT in inference": lambda: inside(torch.inference_mode(), torch.fft.hfft, COMPLEX),
    "a conjugate in a custom operator": lambda: product(COMPLEX, COMPLEX),
    "autocast in a custom operator": lambda: autocast(product),
    "a custom operator's rule for autocast": lambda: autocast(product_in_fp32),
    "a custom operator that turns autocast off": lambda: autocast(without_autocast),
    "a custom operator under the program's mode": lambda: inside(ProgramsOwnMode(), autocast, product),
    "a custom operator inside a subclass": lambda: autocast(torch.add, Packed(REAL), REAL),
    "transforms in a custom operator": lambda: row_gradients(REAL),
    "a transform around a custom operator": lambda: torch.func.vmap(product)(REAL[None], REAL[None]),
    "autograd in a custom operator": lambda: gradient(torch.ops.same_results.no_backward),
}


@pytest.mark.filterwarnings("ignore:.*an autograd kernel was not registered")
@pytest.mark.parametrize("is_on", [True, False], ids=["profiled", "outside the scope"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_the_same_tensors_as_alone(name, is_on):
    def facts():
        torch.manual_seed(0)
        return [(type(each), each.dtype, each.tolist()) for each in tree_leaves(PROGRAMS[name]())]

    assert inside(Watcher(is_on), facts) == facts()


def test_a_collective_on_the_cpu_runs(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    gathered = [None]
    try:
        inside(Watcher(is_on=True), torch.distributed.all_gather_object, gathered, {"loss": 1.5})
    finally:
        torch.distributed.destroy_process_group()
    assert gathered == [{"loss": 1.5}]


def test_the_casts_of_autocast_are_counted_inside_a_custom_operator(gpu):
    ops = gpu().run(lambda: autocast(product)).ops
    # The simulated GPU takes a cast for an add on each element.
    assert ops.select("name", "flops").rows() == [("same_results::product", 2 * 4**3 + 2 * 4**2)]


def test_a_custom_operator_has_the_work_of_its_inside_also_on_a_parameters_subclass():
    assert count_call(lambda: product(Weight(REAL, requires_grad=False), REAL)).flops == 2 * 4**3


def test_a_call_on_a_parameters_subclass_can_be_made_again():
    layouts = Layouts((Weight(REAL),), lambda _: False, lambda _: False, whole_storages=False)
    other = REAL + 1
    assert torch.equal(layouts.rebuilt([other.data_ptr()])[0], other)


@pytest.mark.slow
def test_constructors_compile_to_the_same_graphs_whenever_the_mode_is_imported():
    alone, *watched = (
        subprocess.run([sys.executable, "-c", COMPILED_CONSTRUCTORS, order], capture_output=True, check=True).stdout
        for order in ("alone", "before Dynamo", "after Dynamo")
    )
    assert b"Own(" in alone and watched == [alone, alone]
