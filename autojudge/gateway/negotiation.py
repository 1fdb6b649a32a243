"""After a refusal, finding the nearest request that a server accepts, or that the content was the cause."""

import uuid
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import reduce

from autojudge.errors import ToolsRefused
from autojudge.gateway import wire
from autojudge.gateway.exchange import Exchange
from autojudge.gateway.request import Request
from autojudge.gateway.servers.concessions import NO_TOOLS, Concessions, asked_for, guesses
from autojudge.gateway.servers.faults import Fault
from autojudge.gateway.servers.truncation import fewest_tokens

Send = Callable[[Request], Awaitable[Exchange]]

_REFUSALS = ("refused", "forbidden", "unserved")


def is_negotiable(request: Request, fault: Fault) -> bool:
    """Say whether the refusal could be about the request's form, and not about its content."""
    if fault.kind == "overflow":
        return named_concessions(request, fault) is not None
    return fault.kind in _REFUSALS and request.endpoint.kind != "local"


async def negotiate(request: Request, refusal: Exchange, send: Send) -> tuple[Request, Exchange]:
    """Return the last form of the request that was tried, and what came of it. Refusals cost nothing."""
    tried, exchange = {request.concessions}, refusal
    while (fault := exchange.fault) and is_negotiable(request, fault):
        concessions = named_concessions(request, fault)
        if not concessions and (fault.kind == "unserved" or request.kind not in request.endpoint.accepted):
            concessions, probed = await search(request, send)
            if probed.fault:
                return request, _as_fault_of_the_model(probed, probed.fault)
        if not concessions or concessions in tried:
            break
        tried.add(concessions)
        request = request.conceding(concessions)
        check_tools(request)
        exchange = await send(request)
    return request, exchange


def check_tools(request: Request) -> None:
    """Raise ToolsRefused if the question needs tools that the server does not take."""
    if request.question.needs_tools and NO_TOOLS in request.concessions:
        request.endpoint.concessions = request.endpoint.concessions.plus(NO_TOOLS)
        raise ToolsRefused(f"{request.endpoint.name}: the server takes no tools")


def probe_like(request: Request) -> Request:
    """Return a small request of the same form, with no trace in it. It is never replayed."""
    text = request.question.prompts.text("probe", tools=False)
    question = replace(request.question, stage="probe", system=text, shared=text, own=text, needs_tools=False)
    return replace(request, question=question, turns=(), must_answer=False, measurement=uuid.uuid4().hex)


def named_concessions(request: Request, fault: Fault) -> Concessions | None:
    """Return the request's concessions with the one that a refusal asks for, if it names one."""
    if fault.kind != "overflow":
        return asked_for(fault.message, wire.form(request), request.concessions)
    # Servers count the answer limit against the window. If the prompt may fit, the limit must shrink.
    if not fault.window or fewest_tokens(request.text) > 0.6 * fault.window:
        return None
    smaller = request.concessions.merged(Concessions(window=fault.window))
    return smaller if request.conceding(smaller).max_tokens < request.max_tokens else None


async def search(request: Request, send: Send) -> tuple[Concessions, Exchange]:
    """Find the fewest concessions that get a probe accepted. If it needs none, the content was at fault."""

    def with_all(chosen: list[Concessions]) -> Concessions:
        return reduce(Concessions.merged, chosen, request.concessions)

    async def probe(chosen: list[Concessions]) -> Exchange:
        return await send(probe_like(request).conceding(with_all(chosen)))

    chosen: list[Concessions] = []
    first = exchange = await probe(chosen)
    for guess in guesses(wire.form(request)):
        if not exchange.fault or exchange.fault.kind not in ("refused", "unserved"):
            break
        chosen.append(guess)
        exchange = await probe(chosen)
    if exchange.fault:
        return request.concessions, first if exchange.fault.kind in _REFUSALS else exchange
    for guess in chosen[:-1]:
        fewer = [other for other in chosen if other is not guess]
        if not (await probe(fewer)).fault:
            chosen = fewer
    if not chosen:
        request.endpoint.accepted.add(request.kind)
    return with_all(chosen), exchange


def _as_fault_of_the_model(exchange: Exchange, fault: Fault) -> Exchange:
    """Return what it means that even a probe, which holds no trace, got this fault."""
    if fault.kind == "forbidden":
        return Exchange(None, fault=Fault("fatal", f"the key was refused ({fault.message})"))
    if fault.kind == "unserved":
        return Exchange(None, fault=replace(fault, kind="fatal"))
    return exchange
