"""The ledger: every request, written before it is sent and again before its answer is used."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from autojudge.records import Call, total
from autojudge.store.database import Database, accounts, calls

State = Literal[
    "sent",
    "unconfirmed",  # never answered, so perhaps billed: it keeps its reservation
    "answered",  # the only state that is replayed
    "wasted",  # billed, and of no use
    "free",  # refused without charge; such a row is deleted
]


@dataclass(frozen=True)
class Payer:
    """The run that sends a request, and the account whose budget it draws on: its own, or its sweep's."""

    run: str
    account: str


@dataclass(frozen=True)
class Settlement:
    """How a sent request ended. `call` and `response` are JSON values."""

    id: str
    state: State
    call: dict[str, Any] | None = None
    response: Any = None


@dataclass(frozen=True)
class Spending:
    paid_usd: float | None
    unconfirmed_usd: float | None
    unconfirmed_calls: int


# Built once: these run for every request.
_FIND = (
    sa.select(calls.c.call, calls.c.response)
    .where(calls.c.key == sa.bindparam("key"), calls.c.state == "answered")
    # Two runs may have paid for one request at the same time. Each goes on with the answer it had.
    .order_by(calls.c.run != sa.bindparam("run"), calls.c.time)
    .limit(1)
)
_OF_ACCOUNT = accounts.c.name == sa.bindparam("account")
_CHARGE = accounts.update().where(_OF_ACCOUNT).values(usd=accounts.c.usd + sa.bindparam("amount"))
_CHARGE_WITHIN = _CHARGE.where(accounts.c.usd + sa.bindparam("amount") <= sa.bindparam("budget"))
_OPEN = calls.c.state.in_([sa.literal("sent"), sa.literal("unconfirmed")])
_RESERVATION = sa.select(calls.c.account, calls.c.usd).where(calls.c.id == sa.bindparam("call_id"), _OPEN)
_SETTLE = calls.update().where(calls.c.id == sa.bindparam("call_id"))


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    def open_account(self, account: str) -> None:
        with self._database.transaction() as connection:
            connection.execute(
                self._database.insert(accounts).on_conflict_do_nothing(), {"name": account, "usd": 0}
            )

    def find(self, key: str, payer: Payer) -> tuple[Call, Any] | None:
        with self._database.transaction() as connection:
            row = connection.execute(_FIND, {"key": key, "run": payer.run}).first()
        return (Call(**json.loads(row.call)), json.loads(row.response)) if row else None

    def reserve(
        self,
        call_id: str,
        key: str,
        payer: Payer,
        *,
        usd: float | None,
        budget: float | None,
        deadline: float,
    ) -> bool:
        """Record a request about to be sent, unless that would pass the budget. Safe across machines."""
        charge = {"account": payer.account, "amount": usd or 0.0}
        with self._database.transaction() as connection:
            if budget is None:
                connection.execute(_CHARGE, charge)
            elif not connection.execute(_CHARGE_WITHIN, charge | {"budget": budget}).rowcount:
                return False
            row = {"id": call_id, "key": key, "state": "sent", "usd": usd, "time": deadline}
            connection.execute(calls.insert(), row | vars(payer))
        return True

    def settle(self, settlement: Settlement) -> None:
        """Swap a reservation for the cost, where that is known. Settling twice changes nothing."""
        this = {"call_id": settlement.id}
        with self._database.transaction() as connection:
            if not (reserved := connection.execute(_RESERVATION, this).first()):
                return
            cost = 0.0 if settlement.state == "free" else (settlement.call or {}).get("cost_usd")
            usd = reserved.usd if cost is None else cost
            connection.execute(
                _CHARGE, {"account": reserved.account, "amount": (usd or 0.0) - (reserved.usd or 0.0)}
            )
            if settlement.state == "free":
                connection.execute(calls.delete().where(calls.c.id == settlement.id))
                return
            call = json.dumps(settlement.call) if settlement.call else None
            row = {"state": settlement.state, "usd": usd, "time": time.time(), "call": call}
            connection.execute(_SETTLE, this | row | {"response": json.dumps(settlement.response)})

    def discard(self, call_ids: Sequence[str]) -> None:
        """Stop replaying answers that led nowhere. They stay on the bill."""
        with self._database.transaction() as connection:
            connection.execute(calls.update().where(calls.c.id.in_(call_ids)).values(state="wasted"))

    def abandon(self, run: str, sender: str = "") -> None:
        """Stop waiting for what an earlier process of this run, or one dead sender, had in flight."""
        lost = calls.c.run == run, calls.c.state == "sent", calls.c.id.startswith(sender)
        with self._database.transaction() as connection:
            connection.execute(calls.update().where(*lost).values(state="unconfirmed"))

    def committed_usd(self, account: str) -> float:
        """Paid, unconfirmed and reserved: what counts against the budget."""
        with self._database.transaction() as connection:
            return (
                connection.scalar(sa.select(accounts.c.usd).where(_OF_ACCOUNT), {"account": account}) or 0.0
            )

    def any_in_flight(self, account: str) -> bool:
        live = sa.exists().where(
            calls.c.account == account, calls.c.state == "sent", calls.c.time > time.time()
        )
        with self._database.transaction() as connection:
            return bool(connection.scalar(sa.select(live)))

    def paid_by(self, run: str) -> Iterator[Call]:
        paid = sa.select(calls.c.call).where(calls.c.run == run, calls.c.call.is_not(None))
        with self._database.transaction() as connection:
            for call in connection.scalars(paid.order_by(calls.c.time), execution_options={"yield_per": 500}):
                yield Call(**json.loads(call))

    def spending(self, run: str) -> Spending:
        with self._database.transaction() as connection:
            reserved = connection.scalars(sa.select(calls.c.usd).where(calls.c.run == run, _OPEN)).all()
        return Spending(total(call.cost_usd for call in self.paid_by(run)), total(reserved), len(reserved))
