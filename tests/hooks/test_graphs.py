"""The driver and torch's graphs are played. A kernel's grid is its number of FLOPs, unless a test says otherwise."""

import ctypes
import types
from dataclasses import replace
from functools import partial

import pytest
import torch

from ncu_flops import region
from ncu_flops.cuda import driver
from ncu_flops.hooks.torch import cuda_graphs, inductor_kernels
from ncu_flops.model.launch import KernelCalls

A, WIDE = torch.ones(8, 8), torch.ones(8, 16)
MM = 2 * 8**3
KERNEL, MEMSET, CHILD_GRAPH = 0, 2, 4
REPLAY = cuda_graphs.NAME


class Graphs:
    def __init__(self, device, monkeypatch):
        self.device, self.nodes, self.stream, self.grid = device, None, 1, None
        self._launch = device.launch
        self.before_replay = lambda: None
        self.after_replay = lambda launches: launches
        graphs = self

        class Graph:
            def capture_begin(self):
                graphs.nodes = self.nodes = []

            def capture_end(self):
                graphs.nodes = None

            def replay(self):
                graphs.before_replay()
                first = len(device.launches)
                for kind, *kernel in self.nodes:
                    if kind != MEMSET:
                        graphs.run(*kernel)
                device.launches[first:] = graphs.after_replay(device.launches[first:])

        monkeypatch.setattr(device, "launch", self.launch)
        monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
        monkeypatch.setattr(cuda_graphs, "_current_stream", lambda: self.stream)
        monkeypatch.setattr(driver, "call", self.call)
        cuda_graphs.install(device.session, torch)

    def launch(self, name, flops, kind=KERNEL):
        if self.nodes is None:
            self.run(name, flops, self.grid or flops)
        else:
            self.nodes.append((kind, name, flops, self.grid or flops))

    def run(self, name, flops, grid):
        first = len(self.device.launches)
        self._launch(name, flops)
        for launch in self.device.launches[first:]:
            launch.grid, launch.block = (grid, 1, 1), (32, 1, 1)

    def call(self, function, handle, *args):
        if function == "cuGraphGetNodes":
            args[1]._obj.value = len(self.nodes)
            if args[0] is not None:
                args[0][:] = range(1, len(self.nodes) + 1)
        elif function == "cuGraphNodeGetType":
            args[0]._obj.value = self.nodes[handle.value - 1][0]
        elif function == "cuGraphKernelNodeGetParams_v2":
            # The sizes follow the function's address.
            sizes = (ctypes.c_uint * 6).from_buffer(args[0]._obj, ctypes.sizeof(ctypes.c_void_p))
            sizes[:] = self.nodes[handle.value - 1][3], 1, 1, 32, 1, 1

    def replayed(self, work, times=1, warm_up=lambda: None, flops=None):
        def program():
            with region("warm-up"):
                warm_up()
            graph = torch.cuda.CUDAGraph()
            graph.capture_begin()
            work()
            graph.capture_end()
            with region("replays", flops=flops):
                for _ in range(times):
                    graph.replay()

        return self.device.run(program)


@pytest.fixture
def graphs(gpu, monkeypatch):
    return Graphs(gpu(scope="regions"), monkeypatch)


def ops(result):
    return result.ops.select("name", "calls", "flops", "analytic_flops").rows()


def test_each_captured_operator_has_its_row(graphs):
    layer = torch.nn.Linear(8, 16, bias=False).requires_grad_(False)
    result = graphs.replayed(lambda: (A @ A @ A, layer(A), A + A), times=3)
    assert result.ops.select("name", "shapes", "module", "calls", "flops", "analytic_flops").rows() == [
        ("aten::mm", "f32[8,8] f32[8,8]", None, 6, 6 * MM, 6 * MM),
        ("aten::mm", "f32[8,8] f32[8,16]", "Linear", 3, 6 * MM, 6 * MM),
        ("aten::add", "f32[8,8] f32[8,8]", None, 3, 3 * 64, 3 * 64),
    ]
    assert result.regions["analytic_flops"][-1] == result.total["flops"] == 12 * MM + 3 * 64
    assert not result.kernels["multiplied"].any() and not result.warnings


def test_kernels_of_one_size_are_told_by_their_order(graphs):
    graphs.grid = 132
    graphs.before_replay = lambda: graphs.launch("seed", 1)
    result = graphs.replayed(lambda: (A @ WIDE, graphs.launch("zero", 0, MEMSET), A + A))
    assert ops(result) == [("(no operator)", None, 1, None), ("aten::mm", 1, 2 * MM, 2 * MM), ("aten::add", 1, 64, 64)]


def test_a_kernel_that_no_operator_captured_has_none(graphs):
    result = graphs.replayed(lambda: (A @ A, graphs.launch("extension", 5)))
    assert ops(result) == [("aten::mm", 1, MM, MM), ("(no operator)", None, 5, None)]


def test_a_graph_of_one_call_takes_what_its_region_declares(graphs):
    assert ops(graphs.replayed(lambda: A @ A, flops=7)) == [("aten::mm", 1, MM, 7)]


@pytest.mark.parametrize(("grid", "names"), [(None, ["aten::mm", "aten::add"]), (132, [REPLAY])])
def test_two_streams_are_matched_only_where_their_kernels_differ_in_size(graphs, grid, names):
    graphs.grid, graphs.after_replay = grid, lambda launches: launches[::-1]
    result = graphs.replayed(lambda: (A + A, setattr(graphs, "stream", 2), A @ A))
    assert result.ops["name"].to_list() == names
    assert set(result.ops["ratio"]) == {1}


def test_a_child_graph_keeps_the_single_row(graphs):
    result = graphs.replayed(lambda: (graphs.launch("child", 0, CHILD_GRAPH), A @ A @ A), times=2)
    assert ops(result) == [(REPLAY, 2, 4 * MM, 4 * MM)]


def test_a_replay_that_lacks_a_kernel_keeps_the_single_row(graphs):
    graphs.after_replay = lambda launches: launches[1:]
    assert [row[0] for row in ops(graphs.replayed(lambda: A @ A @ A))] == [REPLAY]


def test_a_driver_that_refuses_keeps_the_single_row_and_says_so(graphs, monkeypatch):
    def refuse(*_):
        raise driver.DriverError("not supported")

    monkeypatch.setattr(driver, "call", refuse)
    assert ops(graphs.replayed(lambda: A @ A @ A)) == [(REPLAY, 1, 2 * MM, 2 * MM)]
    assert "the replay of a CUDA graph is one row" in graphs.device.session.faults.messages[0]


BF16 = "sm__ops_path_tensor_src_bf16_dst_fp32.sum"
OP_COUNTERS = [f"smsp__sass_thread_inst_executed_op_{t}{op}_pred_on.sum" for t in "fdh" for op in ("add", "mul", "fma")]


def count_replays_whole(graphs, monkeypatch, extra_flops=0):
    """As under CUPTI. The products run on tensor cores."""
    run = graphs.run

    def on_tensor_cores(name, flops, grid):
        run(name, 0 if name == "mm" else flops, grid)
        if graphs.device.session.switch.is_on:
            launch = graphs.device.launches[-1]
            launch.metrics |= dict.fromkeys(OP_COUNTERS, 0)
            launch.metrics |= {BF16: flops * (name == "mm"), OP_COUNTERS[0]: launch.thread_opcodes["FADD"]}
            launch.thread_opcodes = {}

    def together(launches):
        names = [launch.name for launch in launches]
        kernels = tuple(KernelCalls(name, names.count(name), None) for name in dict.fromkeys(names))
        metrics = {BF16: sum(launch.metrics[BF16] for launch in launches) + extra_flops}
        return [replace(launches[0], grid=None, metrics=metrics, thread_opcodes={}, counted_together=kernels)]

    monkeypatch.setattr(graphs, "run", on_tensor_cores)
    graphs.after_replay = together


def work():
    return A @ A @ A @ WIDE + WIDE


def replayed_kernels(result):
    return result.kernels.filter(region="replays").select("op", "multiplied", "scalar_flops").rows()


def test_equal_calls_stand_for_the_operators_of_a_replay_that_is_counted_whole(graphs, monkeypatch):
    count_replays_whole(graphs, monkeypatch)
    result = graphs.replayed(work, times=2, warm_up=work)
    assert replayed_kernels(result) == 2 * [*3 * [("aten::mm", True, 0)], ("aten::add", True, 128)]
    assert result.ops.select("calls", "flops_at_least", "analytic_flops").rows() == [
        (6, 6 * MM, 6 * MM),
        (3, 6 * MM, 6 * MM),
        (3, 3 * 128, 3 * 128),
    ]


@pytest.mark.parametrize(("warm_up", "extra_flops"), [(work, 2), (lambda: A @ A @ WIDE, 0)])
def test_calls_that_do_not_add_up_to_the_replay_do_not_stand_for_it(graphs, monkeypatch, warm_up, extra_flops):
    count_replays_whole(graphs, monkeypatch, extra_flops)
    assert replayed_kernels(graphs.replayed(work, warm_up=warm_up)) == [(REPLAY, False, None)]


@pytest.mark.parametrize(("indices", "scalar_flops"), [((), 0), ((torch.ones(2, dtype=torch.int32),), None)])
def test_a_product_template_has_its_scalar_count_unless_indices_steer_it(graphs, monkeypatch, indices, scalar_flops):
    class CachingAutotuner:
        fn = types.SimpleNamespace(src="    K = 8", __name__="tem")
        heuristic_type = types.SimpleNamespace(name="TEMPLATE")

        def __init__(self):
            self.inductor_meta, self.triton_meta = {}, {"signature": dict.fromkeys(["a", "b", "out_ptr0"], "")}
            self.launchers = [types.SimpleNamespace(config=types.SimpleNamespace(kwargs={}))]

        def run(self, *_):
            graphs.launch("mm", MM)

    count_replays_whole(graphs, monkeypatch)
    inductor_kernels.install(graphs.device.session, types.SimpleNamespace(CachingAutotuner=CachingAutotuner))
    launch = partial(CachingAutotuner().run, A, A, torch.empty(8, 8), *indices)
    assert replayed_kernels(graphs.replayed(launch, warm_up=launch)) == [("tem", True, scalar_flops)]
