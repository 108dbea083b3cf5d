"""The gateway's ledger: puts every model request on record, and refuses them once the search is ending."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sla_ray.gateway.route import Usage
from sla_ray.search.loop import Search
from sla_ray.search.stopping import Stop
from sla_ray.state.records import Charge, Role, Status


class Accounts:
    def __init__(self, search: Search, is_wanted: Callable[[], bool] = lambda: True) -> None:
        """`is_wanted` turns false once the user's command is dead, which Ray may tell us only later."""
        self._search, self._run, self._is_wanted = search, search.run, is_wanted
        self._numbers = itertools.count()
        self._calls: dict[int, tuple[str, Role, str]] = {}
        self._unsettled: dict[int, Charge] = {}

    @contextmanager
    def open(self, call: str, role: Role, model: str) -> Iterator[int]:
        number = next(self._numbers)
        self._calls[number] = call, role, model
        try:
            yield number
        finally:
            del self._calls[number]

    @property
    def is_closed(self) -> bool:
        return self._search.should_stop() or not self._is_wanted()

    def admit(self, call: int, estimate: Usage) -> int | None:
        if self.is_closed:
            return None
        (name, role, model), request = self._calls[call], self._run.history.totals.requests_started + 1
        fields = dataclasses.asdict(estimate)
        charge = Charge(request=request, call=name, role=role, model=model, started=self._run.clock(), **fields)
        self._run.record(charge)
        self._unsettled[request] = charge
        return request

    def settle(self, request: int, usage: Usage | None) -> None:
        fields = dataclasses.asdict(usage or Usage(0, 0, 0, usd=0.0, estimated=False))
        charge = self._unsettled.pop(request)
        self._run.record(dataclasses.replace(charge, status=Status.VALID, finished=self._run.clock(), **fields))

    def halt(self, reason: str) -> None:
        self._search.halt(Stop(reason, failed=True))
