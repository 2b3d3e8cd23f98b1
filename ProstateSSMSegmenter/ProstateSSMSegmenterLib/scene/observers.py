"""A set of VTK observations that can be replaced as a whole."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

Observation = tuple[Any, int, Callable[[], None]]
"""A VTK object, or None to be passed over; one of its events; and what to call."""


class Observers:
    def __init__(self, guard: Callable[[], AbstractContextManager] = nullcontext) -> None:
        """Each handler runs within `guard()`."""
        self._guard = guard
        self._tags: dict[Observation, int] = {}

    def replace(self, observations: Iterable[Observation] = ()) -> None:
        requested = {observation for observation in observations if observation[0] is not None}
        for observation in self._tags.keys() - requested:
            observation[0].RemoveObserver(self._tags.pop(observation))
        for observation in requested - self._tags.keys():
            subject, event, handler = observation
            self._tags[observation] = subject.AddObserver(event, self._wrapHandler(handler))

    def _wrapHandler(self, handler: Callable[[], None]) -> Callable[[Any, str], None]:
        def callHandler(caller: Any, event: str) -> None:
            with self._guard():
                handler()

        return callHandler
