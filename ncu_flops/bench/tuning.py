"""Sees which configs the autotuners launch with, and has a second process launch with the same."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, wraps
from typing import Any

from ncu_flops.hooks import needs
from ncu_flops.hooks.needs import Hook
from ncu_flops.hooks.runtime.current import current
from ncu_flops.hooks.runtime.imports import wrap_when_imported
from ncu_flops.model.benchmark import TunedLaunch

# The message for each hook that has been found not to work.
_failed: dict[Hook, str] = {}
# It reads the library's bytecode, which takes longer than many a cell's call.
_obstacle = cache(needs.obstacle)


def _text(config: Any) -> str:
    return " ".join(f"{name}={value}" for name, value in sorted(config.all_kwargs().items()))


def _triton_choice(tuner: Any) -> TunedLaunch:
    keys = [repr(key) for key, config in tuner.cache.items() if config is tuner.best_config]
    return TunedLaunch(tuner.base_fn.__name__, _text(tuner.best_config), keys)


def _inductor_choice(tuner: Any) -> TunedLaunch:
    config = tuner.launchers[0].config if tuner.launchers else tuner.configs[0]
    return TunedLaunch(tuner.inductor_meta.get("kernel_name", tuner.fn.__name__), _text(config))


def recording() -> AbstractContextManager[list[TunedLaunch]]:
    """Gathers each distinct choice that is launched in here."""
    return _noting(
        (needs.TRITON_CONFIGS, "Autotuner", _triton_choice),
        (needs.INDUCTOR_CONFIGS, "CachingAutotuner", _inductor_choice),
    )


def triton_launches() -> AbstractContextManager[list[str]]:
    """Gathers the Triton kernels that are launched in here, tuned or not."""
    return _noting((needs.TRITON_KERNELS, "JITFunction", lambda kernel: str(id(kernel))))


def fault_of(*hooks: Hook) -> str | None:
    """The cause and the consequence, if one of these hooks is needed here and cannot work."""
    for hook in hooks:
        if hook in _failed:
            return _failed[hook]
        if hook.package in sys.modules:
            cause = _obstacle(hook) if hook.module in sys.modules else needs.missing_module(hook)
            if cause:
                _fail(hook, cause)
                return _failed[hook]
    return None


def _fail(hook: Hook, cause: str) -> None:
    _failed[hook] = needs.fault_message(hook, cause)
    if session := current():
        session.faults.report(hook, cause)


@contextmanager
def _noting(*launchers: tuple[Hook, str, Callable[[Any], Any]]) -> Iterator[list[Any]]:
    """Wraps `run` of each hook's class for now only, so that timed launches cost nothing extra."""
    notes: list[Any] = []

    def wrap(hook: Hook, run: Any, describe: Callable[[Any], Any]) -> Any:
        @wraps(run)
        def wrapper(launcher: Any, *args: Any, **kwargs: Any) -> Any:
            result = run(launcher, *args, **kwargs)
            try:
                if (note := describe(launcher)) not in notes:
                    notes.append(note)
            except Exception as error:  # The backend did not fail, and must not be blamed.
                logging.getLogger(__name__).debug("a launch's config could not be read", exc_info=True)
                _fail(hook, f"ncu-flops failed to read a launch's config ({error!r})")
            return result

        return wrapper

    with ExitStack() as undo:
        for hook, name, describe in launchers:
            if not fault_of(hook) and (kind := getattr(sys.modules.get(hook.module), name, None)):
                undo.callback(setattr, kind, "run", kind.run)
                kind.run = wrap(hook, kind.run, describe)
        yield notes


def summary(choices: list[TunedLaunch]) -> str:
    texts = list(dict.fromkeys((choice.kernel, choice.config) for choice in choices))
    return texts[0][1] if len(texts) == 1 else " | ".join(f"{kernel}: {config}" for kernel, config in texts)


def same_launches(some: list[TunedLaunch], others: list[TunedLaunch]) -> bool:
    return {(c.kernel, c.config) for c in some} == {(c.kernel, c.config) for c in others}


class Pins:
    """Answers Triton's autotuner from `choices`, so that it runs no trial. Inductor finds its own on disk."""

    def __init__(self) -> None:
        self.choices: list[TunedLaunch] = []
        wrap_when_imported(needs.TRITON_CONFIGS.module, "Autotuner.run", self._pinning)

    def _pinning(self, run: Any) -> Any:
        if fault_of(needs.TRITON_CONFIGS):
            return run

        @wraps(run)
        def wrapper(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            if isinstance(tuner.cache, dict) and not isinstance(tuner.cache, _PinnedCache):
                tuner.cache = _PinnedCache(tuner, self)
            return run(tuner, *args, **kwargs)

        return wrapper


class _PinnedCache(dict[Any, Any]):
    def __init__(self, tuner: Any, pins: Pins) -> None:
        super().__init__(tuner.cache)
        self._tuner, self._pins = tuner, pins

    def __contains__(self, key: object) -> bool:
        """The autotuner asks this before each launch."""
        name = self._tuner.base_fn.__name__
        wanted = [each.config for each in self._pins.choices if each.kernel == name and repr(key) in each.keys]
        if found := [config for config in self._tuner.configs if _text(config) in wanted]:
            self[key] = found[0]
        return super().__contains__(key)
