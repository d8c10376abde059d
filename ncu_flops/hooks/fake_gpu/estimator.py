"""Labels the operators that run on the fake GPU, and answers those that need values."""

import sys
import threading
import traceback
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException, FakeTensor

from ncu_flops.formulas.built_in import short_name
from ncu_flops.hooks.fake_gpu import collectives
from ncu_flops.hooks.fake_gpu.assumptions import Assumptions, Certainty
from ncu_flops.hooks.fake_gpu.missing_shapes import OUTPUTS
from ncu_flops.hooks.fake_gpu.placement import Placement
from ncu_flops.hooks.fake_gpu.steering.stack import place_of
from ncu_flops.hooks.fake_gpu.values import NoValue, Values, on_real_tensors
from ncu_flops.hooks.runtime.session import Session
from ncu_flops.hooks.torch.operator_call import OperatorCall, tensors_of
from ncu_flops.hooks.torch.operators import OperatorLabeller
from ncu_flops.model.signature import Signature


class Estimator(OperatorLabeller):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.placement = Placement()
        self.assumptions = Assumptions(session.channel)
        self.values = Values(self.assumptions)
        # All threads share one fake mode, which is not made for that.
        self.lock = threading.RLock()

    def __torch_dispatch__(self, func: Any, types: Sequence[type], args: Any = (), kwargs: Any = None) -> Any:
        try:
            with self.lock:
                return super().__torch_dispatch__(func, types, args, kwargs)
        except TypeError as error:
            # The fake mode has refused a subclass. `*` and its kin would swallow a TypeError, and with it the cause.
            if "Multiple dispatch failed" in str(error):
                raise RuntimeError(str(error)) from None
            raise

    def is_watching(self) -> bool:
        return True

    def is_plain(self, tensor_type: type) -> bool:
        return tensor_type is FakeTensor or super().is_plain(tensor_type)

    def is_on_gpu(self, call: OperatorCall) -> bool:
        return self.placement.launches_kernel(call)

    def run(self, call: OperatorCall) -> Any:
        if call.operator.namespace == "semi_structured":
            # It only pads its arguments and calls cuSPARSELt.
            return self._run_inside(torch._C.DispatchKey.CompositeExplicitAutograd, call)
        output = super().run(call) if self.session.calls.are_wanted else self.execute(call)
        if "c10d" in call.operator.namespace:
            self.placement.place_output(call, output)
        return collectives.finish(call, output, self.values) if call.operator.namespace == "c10d" else output

    def run_view(self, call: OperatorCall) -> Any:
        if call.name == "aten::set_":
            call = call._replace(args=tuple(map(self.values.fake_storage, call.args)))
        output = super().run_view(call)
        self.placement.place_output(call, output)
        # A view of a fake tensor shares its values. An allocation, or a view of a real tensor, is a new storage.
        if "empty" in call.name or not isinstance(call.args[0], FakeTensor):
            self.values.follow(call, output)
        elif call.name == "aten::resize_":
            self.values.forget(output)
        return output

    def execute(self, call: OperatorCall) -> Any:
        if torch.Tag.data_dependent_output in call.operator.tags:
            with suppress(NoValue):
                return self.values.run_with_values(call)
        try:
            shapes = OUTPUTS.get(short_name(call.name) or "") or OUTPUTS.get(call.operator.__name__)
            output = shapes(**call.named()) if shapes else super().execute(call)
            self.values.follow(call, output)
        except DataDependentOutputException:
            return self._made_up(call)
        except DynamicOutputShapeException as lack_of_data:
            try:
                output = self.values.run_with_values(call)
            except NoValue:
                raise lack_of_data from None
        self.placement.place_output(call, output)
        return output

    def signature(self, call: OperatorCall, output: Any) -> Signature:
        return call.signature(output, lambda tensor: self._offsets(call, tensor))

    def cond(self, pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
        """`torch.cond`: the branch taken, or the larger where the predicate has no value."""

        def flops(branch: Any) -> int:
            with self.session.calls.capturing() as calls:
                branch(*operands)
            return sum(call.facts.work.flops or 0 for call in calls)

        if isinstance(pred, FakeTensor) and self.values.read(pred) is None:
            self.assumptions.note_steering(place_of(traceback.walk_stack(sys._getframe())))
            return max((true_fn, false_fn), key=flops)(*operands)
        return (true_fn if pred else false_fn)(*operands)

    def _key(self, call: OperatorCall) -> Hashable | None:
        return None

    def _offsets(self, call: OperatorCall, tensor: torch.Tensor) -> list[int] | None:
        """Groups whose ends have no values are taken to fill their axis. Sequences stay unknown."""
        if (values := self.values.read(tensor)) is not None:
            with on_real_tensors():
                return values.flatten().tolist()
        if "offs" not in call.offsets():
            return None
        self.assumptions.rely_on(Certainty.EVEN_CHOICE)
        return [sys.maxsize]

    def _made_up(self, call: OperatorCall) -> bool | int | float:
        """Scripts print their loss and compare their results. A branch on such a value may go the wrong way."""
        self.assumptions.rely_on(Certainty.MADE_UP)
        if call.name != "aten::_local_scalar_dense":
            return True
        dtype = tensors_of(call.args)[0].dtype
        return False if dtype is torch.bool else 1.0 if dtype.is_floating_point else 1
