"""One Advisor pass: new calls until one gives a usable answer."""

from collections.abc import Awaitable, Callable

from sla_ray.search.assignments import InvalidReply, Proposal, parse_reply
from sla_ray.search.sla import Sla
from sla_ray.state.calls import Call, Reply
from sla_ray.state.records import Advice, Status

ATTEMPTS = 3
FREE_INTERRUPTIONS = 5  # A lost call is not the Advisor's fault.


async def consult(
    strategy: Sla, call_agent: Callable[[Call], Awaitable[Reply]], should_stop: Callable[[], bool]
) -> dict[int, Proposal]:
    """Empty if the run stops meanwhile. Raises `InvalidReply` when the attempts are used up."""
    run, history, lanes = strategy.run, strategy.run.history, strategy.settings.workers
    pages: list[str] = []
    complaints, interruptions = [""], 0
    while len(complaints) <= ATTEMPTS:
        advice = Advice(number=len(history.advice) + 1, epoch=history.epoch + 1, started=run.clock())
        run.record(advice)
        prompt = strategy.for_advisor(complaints[-1], pages)
        reply = await call_agent(Call(name=advice.call, role="advisor", prompt=prompt, lanes=range(lanes)))
        proposals, status, complaint = {}, Status.VALID, ""
        if (page := strategy.page_asked_for(reply.text, pages)) is not None:
            pages.append(page)
        else:
            try:
                proposals = parse_reply(reply.text, lanes)
            except InvalidReply as error:
                status, complaint = reply.failure or Status.INVALID, reply.detail or str(error)
                interruptions += status == Status.INTERRUPTED
                if status != Status.INTERRUPTED or interruptions > FREE_INTERRUPTIONS:
                    complaints.append(complaint)
        run.record(history.updated(advice, status=status, feedback=complaint, finished=run.clock()))
        if proposals or should_stop():
            return proposals
    raise InvalidReply(complaints[-1])
