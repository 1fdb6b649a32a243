"""What to do about a request that a batch refused or left unanswered: change it, ask again, or give up."""

from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel

from autojudge.errors import TraceFailed
from autojudge.gateway.exchange import Exchange
from autojudge.gateway.negotiation import check_tools, is_negotiable, named_concessions, search
from autojudge.gateway.request import Request
from autojudge.gateway.servers.concessions import Concessions
from autojudge.gateway.servers.faults import Fault
from autojudge.gateway.services import Services
from autojudge.gateway.session import Session

ATTEMPTS = 4  # Each can take a day.
PASSING = ("transient", "throttled", "unreachable", "fatal")


class Failure(BaseModel):
    """Why one row of a batch gave no usable answer."""

    fault: Fault
    concessions: dict[str, Any]  # those that it was sent with
    of_batch: bool = False  # whether the whole batch failed without naming a row
    others_answered: bool = False  # whether rows of the same stage were answered

    @property
    def may_pass(self) -> bool:
        return self.of_batch or self.fault.kind in PASSING


class Failures:
    """Decides from a request's earlier failures in which form it goes into the next batch."""

    def __init__(
        self, services: Services, send_live: Callable[[Request, Session], Awaitable[Exchange]]
    ) -> None:
        self._services, self._send_live = services, send_live
        self._probed: set[tuple[str, tuple[str, bool], Concessions]] = set()

    async def next_form(self, request: Request, session: Session) -> Request:
        """Return the request as it should be sent now, or raise TraceFailed if it should not be."""
        services, endpoint = self._services, request.endpoint
        if failures := [
            Failure(**f) for f in services.store.batches.failures(services.payer.run, request.key)
        ]:
            last, tried = failures[-1], [Concessions.from_json(f.concessions) for f in failures]
            sent = request.conceding(tried[-1])
            concessions = (
                await self._other_form(sent, last, session) if is_negotiable(sent, last.fault) else None
            )
            if concessions and concessions not in tried:
                request = request.conceding(concessions)
            elif last.may_pass and sum(failure.may_pass for failure in failures) < ATTEMPTS:
                request = request.conceding(tried[-1].merged(endpoint.concessions))
            elif last.fault.kind == "overflow" and not last.of_batch:
                raise last.fault.as_overflow()
            else:
                raise TraceFailed(
                    f"{endpoint.name}: {last.fault.message}", "outage" if last.may_pass else "refused"
                )
        check_tools(request)
        return request

    async def _other_form(self, sent: Request, failure: Failure, session: Session) -> Concessions | None:
        """Return the concessions to try next. They hold for all requests unless others did without them."""
        endpoint = sent.endpoint
        wanted = named_concessions(sent, failure.fault)
        if (learnt := sent.concessions.merged(endpoint.concessions)) != sent.concessions:
            return learnt.merged(wanted) if wanted else learnt
        if not failure.others_answered and (wanted := wanted or await self._probe(sent, session)):
            self._services.endpoints.concede(endpoint, wanted)
        return wanted

    async def _probe(self, sent: Request, session: Session) -> Concessions | None:
        """Find by small live requests what a refusal did not say. By batches, that would take days."""
        asked = sent.endpoint.name, sent.kind, sent.concessions
        if sent.endpoint.offline or asked in self._probed:
            return None
        self._probed.add(asked)
        concessions, probed = await search(sent, lambda probe: self._send_live(probe, session))
        return None if probed.fault else concessions
