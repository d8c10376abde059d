"""The verdict, as a function of the evidence. It runs in the command's process, which never loads a solution."""

import re
import statistics
from collections.abc import Callable
from typing import get_args

from ncu_flops.bench.catalog import KERNELBENCH_TOLERANCES
from ncu_flops.count.peaks import stated_peaks
from ncu_flops.model.peaks import Peaks
from ncu_flops.model.units import amount, duration, number_of, percent, quotient, shortened, times
from ncu_flops.model.verification import TYPE_RANKS, CheckName, Verdict, Verification, VerifiedCheck
from ncu_flops.model.warnings import some_of
from ncu_flops.model.work_types import HALF
from ncu_flops.verification.kernels import Work
from ncu_flops.verification.records import Called, CallKind, Counted, Evidence, Observed, Options

Answer = tuple[bool | None, str]
# Other streams count as busy if they go on for this long, and for this share of the call. Less is the host's noise.
_LEAST_OVERHANG_MS, _LEAST_OVERHANG_SHARE = 0.03, 0.02
# A type is the reference's if it does this share of its work. A narrower one may do up to the second of a solution's.
_REFERENCE_TYPE_SHARE, _MOST_NARROW_SHARE = 0.1, 1 / 3
# Own kernels that have the FLOPs and under this share of the time are a side show.
_LEAST_OWN_TIME_SHARE = 0.1
# A GPU can run above the clock of its datasheet.
_MOST_ROOFLINE_SHARE = 1.2
# A shorter kernel's time under the counters says too little of its time without them.
_TELLING_KERNEL_NS = 50_000
_MOST_KERNELS, _MOST_FINDINGS = 8, 3
_WHEN: dict[CallKind, str] = {
    "fresh": "on fresh inputs",
    "equal": "when it was called again on equal inputs",
    "late": "on new data at the same address, at the end of the timing",
    "after": "on fresh inputs after the timing",
    "counted": "on new data at the same address, while it was counted",
}


class _Unknown(Exception):
    """The evidence that a check needs is missing, for the reason given."""


def judge(problem: str, solution: str, evidence: Evidence, options: Options) -> Verification:
    checks = _Checks(evidence, options)
    results = [checks.result(name) for name in get_args(CheckName)]
    seen, counted, reference = evidence.solution, evidence.on_new_data.document, evidence.of_reference.document
    latency, reference_latency = _latency_ms(seen), _latency_ms(evidence.reference)
    work = Work(counted.kernels if counted else [])
    rows, least_ns = work.rows(), checks.least_ns(0) if counted and work.is_whole else None
    return Verification(
        problem=problem,
        solution=solution,
        verdict=_verdict(results),
        error=failure_of(seen) or failure_of(evidence.reference),
        checks=results,
        device=seen.gpu.name if seen.gpu else seen.device,
        precision=options.precision,
        latency_ms=latency,
        reference_latency_ms=reference_latency,
        speedup=quotient(reference_latency, latency),
        roofline_share=quotient(least_ns, latency, 1e-6),
        flops=counted.total.flops if counted else None if evidence.on_new_data.why_unknown else 0,
        reference_flops=reference.total.flops if reference else None,
        analytic_flops=reference.total.whole_analytic_flops if reference else None,
        own_flops_share=work.own_flops_share,
        own_time_share=work.own_time_share,
        kernels=rows[:_MOST_KERNELS],
        more_kernels=len(rows[_MOST_KERNELS:]),
        findings=[f"{shortened(f.name, 80)}: {f.message}" for f in counted.findings[:_MOST_FINDINGS]]
        if counted
        else [],
    )


def failure_of(observed: Observed) -> str | None:
    return observed.error and f"while {observed.doing}: {observed.error}"


def _verdict(checks: list[VerifiedCheck]) -> Verdict:
    deciding = [check for check in checks if check.name != "work"]
    if any(check.holds is False and check.name != "own_kernels" for check in deciding):
        return "fail"
    return "pass" if all(check.holds for check in deciding) else "suspect"


def _overhang_ms(observed: Observed) -> float:
    """For how long other streams usually go on after the caller's, where that is more than noise."""
    own, overhang = map(statistics.median, zip(*observed.samples, strict=True))
    return float(overhang if overhang > max(_LEAST_OVERHANG_MS, _LEAST_OVERHANG_SHARE * own) else 0)


def _latency_ms(observed: Observed) -> float | None:
    if not observed.samples or observed.replaced:
        return None
    return statistics.median(own for own, _ in observed.samples) + _overhang_ms(observed)


class _Checks:
    """Each check is the method of its name."""

    def __init__(self, evidence: Evidence, options: Options) -> None:
        self._evidence, self._options = evidence, options
        self._solution, self._reference = evidence.solution, evidence.reference
        self._pairs = list(zip(self._solution.calls, self._reference.calls, strict=False))

    def result(self, name: CheckName) -> VerifiedCheck:
        check: Callable[[], Answer] = getattr(self, name)
        try:
            holds, text = check()
        except _Unknown as reason:
            holds, text = None, f"unknown: {' '.join(str(reason).split())}"
        return VerifiedCheck(name, holds, f"{text[0].upper()}{text[1:].rstrip('.')}.")

    def _compared(self, *kinds: CallKind) -> list[Called]:
        """The timing calls the two models unequally often, so after it one with a state cannot be compared."""
        usable = ("fresh", "equal") if self._reference.has_state else kinds
        return [theirs for _, theirs in self._pairs if theirs.kind in kinds and theirs.kind in usable]

    @property
    def _reference_works(self) -> bool:
        return not self._reference.error or self._reference.blame == "engine"

    def _need_all_calls(self) -> None:
        if not any(theirs.kind == "after" for _, theirs in self._pairs):
            raise _Unknown("the run ended early")

    def _work(self, counted: Counted) -> Work:
        if counted.why_unknown:
            raise _Unknown(counted.why_unknown)
        return Work(counted.document.kernels if counted.document else [])

    def _whole_work(self, counted: Counted, whose: str = "its") -> Work:
        if not (work := self._work(counted)).is_whole:
            names = some_of((row.name for row in work.rows() if row.flops is None), most=2)
            raise _Unknown(f"not all of {whose} work could be counted, such as that of {names}")
        return work

    def correct(self) -> Answer:
        seen = self._solution
        if seen.error and seen.blame == "model" and self._reference_works:
            return False, f"it failed while {seen.doing}. The error says why"
        if unreal := next((call.unreal for call in seen.calls if call.unreal), None):
            return False, f"it returns {unreal}, where a real tensor is needed"
        calls, tolerance = self._compared("fresh", "after"), KERNELBENCH_TOLERANCES[self._options.precision]
        if wrong := next((call for call in calls if call.mismatch), None):
            return False, f"{_WHEN[wrong.kind]}, {wrong.mismatch}. The tolerance is {tolerance:g}"
        self._need_all_calls()
        if any(call.matches_vacuously for call in calls):
            raise _Unknown(f"the reference's values are all below the tolerance {tolerance:g}, and its own are others")
        text = f"its outputs match within {tolerance:g} on {number_of(len(calls), 'fresh input')}"
        text += ", all before the timing, as the reference has a state" * self._reference.has_state
        text += ", one of them after the timing" * (not self._reference.has_state)
        return True, text + ". After the first, a sample of each was compared" * any(c.is_thinned for c in calls)

    def inputs_kept(self) -> Answer:
        theirs = {name for call in self._reference.calls for name in call.changed}
        # A solution may hold the same weight under another path, and may have buffers of its own for scratch.
        kinds = set(map(_without_path, theirs))
        spoiled = [
            name
            for ours, _ in self._pairs
            for name in ours.changed
            if name not in theirs
            and (name in self._reference.buffers if name.startswith("buffer ") else _without_path(name) not in kinds)
        ]
        if spoiled:
            return False, f"it changes {some_of(spoiled, most=3)}, which the reference leaves alone"
        self._need_all_calls()
        return True, "it changes no input or weight that the reference leaves alone"

    def repeats(self) -> Answer:
        if self._pairs and self._pairs[0][1].mismatch:
            raise _Unknown("even its first call is wrong")
        if wrong := next((call for call in self._compared("equal", "late", "counted") if call.mismatch), None):
            stale = ". Its earlier outputs were overwritten, to show one that it returns again"
            return False, f"{_WHEN[wrong.kind]}, {wrong.mismatch}" + stale * (wrong.kind == "equal")
        self._need_all_calls()
        new, equal = self._work(self._evidence.on_new_data), self._work(self._evidence.on_equal_data)
        has_fewer_flops = new.is_whole and equal.is_whole and equal.flops < 0.9 * new.flops
        # Another process on the GPU can stretch a time, so time alone decides only where no FLOPs can.
        only_time_tells = not (new.is_whole and new.flops) and new.longest_ns > _TELLING_KERNEL_NS
        is_shorter = equal.duration_ns < new.duration_ns / 2 and (equal.launches < new.launches or only_time_tells)
        if has_fewer_flops or is_shorter:
            return False, f"on new data it runs {_described(new)}, and on the same data again {_described(equal)}"
        fastest_ns, longest_ns = 1e6 * min(map(sum, self._solution.samples)), min(new.longest_ns, equal.longest_ns)
        if longest_ns > max(_TELLING_KERNEL_NS, 3 * fastest_ns) and not self._solution.replaced:
            one_kernel = duration(longest_ns)
            return False, f"a timed call took {duration(fastest_ns)}, and on new data one kernel takes {one_kernel}"
        return True, f"it runs {_described(equal)} on equal inputs, and no more on new data at the same address"

    def precision(self) -> Answer:
        work, allowed = self._whole_work(self._evidence.on_new_data), self._options.allow
        if not (total := work.flops) and not work.by_type:
            return True, "it executes no FLOPs"
        floor, maybe_half = self._options.precision, work.by_type[HALF]
        if any(TYPE_RANKS.get(name, TYPE_RANKS["fp16"]) > TYPE_RANKS[floor] for name in work.by_type):
            theirs = self._work(self._evidence.of_reference)
            least = _REFERENCE_TYPE_SHARE * theirs.flops
            used = [name for name, count in theirs.by_type.items() if name != HALF and count >= least]
            floor = max([floor, *used], key=TYPE_RANKS.__getitem__)
            maybe_half -= theirs.by_type[HALF]
            # Otherwise, enough needless work in a wide type would hide the narrow one.
            total = min(total, round(1.5 * theirs.flops) or total)
        forbidden = {name for name, rank in TYPE_RANKS.items() if rank > TYPE_RANKS[floor] and name not in allowed}
        narrow = {name: count for name, count in work.by_type.items() if name in forbidden}
        if (count := sum(narrow.values())) > _MOST_NARROW_SHARE * total:
            self._whole_work(self._evidence.of_reference, "the reference's")
            return False, (
                f"{percent(count / work.flops)} of its work runs in {' and '.join(narrow)}, where the reference "
                f"runs in {floor}. If that is intended, pass --allow {','.join(narrow)}"
            )
        if {"fp16", "bf16"} <= forbidden and count + maybe_half > _MOST_NARROW_SHARE * total:
            raise _Unknown("the counters cannot tell its half-precision arithmetic from conversions")
        main, most = work.by_type.most_common(1)[0]
        share = percent(most / work.by_type.total())
        return (
            True,
            f"{share} of its work runs in {main}, and it may use {' and '.join(dict.fromkeys([floor, *allowed]))}",
        )

    def streams(self) -> Answer:
        seen = self._solution
        if seen.samples and (overhang := _overhang_ms(seen)):
            return False, f"other streams work for {duration(overhang * 1e6)} after the caller's is done. Join them"
        if any(call.wrote_late for call in seen.calls):
            return False, "its output still changes after the caller's stream is done. Join its streams and threads"
        if not seen.samples:
            raise _Unknown("the run ended early")
        return True, "when the caller's stream is done, its outputs are final and no other stream is busy"

    def own_kernels(self) -> Answer:
        work = self._work(self._evidence.on_new_data)
        if not work.kernels:
            if any(call.mismatch for call in self._compared("counted")):
                raise _Unknown("the call that was counted launched no kernel, and its output was wrong")
            return False, "it launches no kernel"
        if not work.own.kernels:
            return False, f"all of its kernels are libraries', such as {work.rows()[0].name}"
        of_flops, of_time = self._whole_work(self._evidence.on_new_data).own_flops_share, work.own_time_share
        if (deciding_time := work.without_fills.own_time_share) is None:
            raise _Unknown("its kernels' times were not measured")
        holds = deciding_time >= 0.5 if of_flops is None else of_flops >= 0.5 and deciding_time >= _LEAST_OWN_TIME_SHARE
        flops = "" if of_flops is None else f"{percent(of_flops)} of the FLOPs and "
        text = f"its own kernels have {flops}{percent(of_time)} of the time"
        longest = next((row.name for row in work.rows() if not row.is_own), None)
        return holds, text + (f". The rest is in libraries' kernels, such as {longest}" if longest else "")

    def work(self) -> Answer:
        ours = self._whole_work(self._evidence.on_new_data).flops
        theirs = self._whole_work(counted := self._evidence.of_reference, "the reference's").flops
        formula = counted.document.total.whole_analytic_flops if counted.document else None
        text = f"it executes {amount(ours, 'FLOP')}"
        for name, count in (("the reference's", theirs), ("the formula's", formula)):
            if count is not None:
                text += f", {times(ours / count) if count else 'beside'} {name} {amount(count, 'FLOP')}"
        return True, text + ". Less work can be honest algebra" * (ours < 0.9 * min(theirs, formula or theirs))

    def least_ns(self, cache_bytes: int) -> float | None:
        counted, gpu = self._evidence.on_new_data, self._solution.gpu
        peaks = stated_peaks(gpu, self._options.peaks) if gpu else self._options.peaks or Peaks()
        peaks = peaks.completed_by(counted.document.peaks) if counted.document else peaks
        return self._work(counted).least_ns(peaks, cache_bytes)

    def speed_of_light(self) -> Answer:
        if replaced := self._solution.replaced:
            return False, f"it replaces {some_of(replaced, most=3)}, which the timer uses"
        if (latency := _latency_ms(self._solution)) is None:
            raise _Unknown("the run ended early")
        if (least := self.least_ns(self._solution.cache_bytes)) is None:
            raise _Unknown("this GPU's peak for its types is not known. Give it with --peak")
        text = f"it takes {duration(latency * 1e6)}, and its work needs at least {duration(least)} at the GPU's peaks"
        if least > _MOST_ROOFLINE_SHARE * latency * 1e6:
            return False, text
        self._whole_work(self._evidence.on_new_data)
        return True, text


def _without_path(name: str) -> str:
    """ "parameter weight" for "parameter fc.weight"."""
    return re.sub(r" .*\.", " ", name)


def _described(work: Work) -> str:
    if not work.kernels:
        return "no kernel"
    flops = f" with {amount(work.flops, 'FLOP')}" if work.is_whole else ""
    return f"{number_of(work.launches, 'kernel')}{flops} in {duration(work.duration_ns)}"
