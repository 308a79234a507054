"""A toy shop, where yours would be. `c1` has two orders, and `c2` has disputed a payment."""

import sqlite3
from contextlib import closing
from typing import Any

SCHEMA = """
CREATE TABLE IF NOT EXISTS orders (
    id TEXT PRIMARY KEY, customer TEXT, item TEXT, cents INTEGER,
    card TEXT DEFAULT '4242 4242 4242 4242', refunded_cents INTEGER DEFAULT 0, refund_key TEXT
);
INSERT OR IGNORE INTO orders (id, customer, item, cents)
VALUES ('A1', 'c1', 'kettle', 4900), ('A2', 'c1', 'mug', 900);
CREATE TABLE IF NOT EXISTS disputes (customer TEXT PRIMARY KEY);
INSERT OR IGNORE INTO disputes VALUES ('c2');
"""


class Shop:
    def __init__(self, path: str) -> None:
        self._path = path
        with self._connect() as db:
            db.executescript(SCHEMA)

    def orders(self, customer: str) -> list[dict[str, Any]]:
        with self._connect() as db:
            query = "SELECT id, item, cents, card, refunded_cents FROM orders WHERE customer = ?"
            return [dict(row) for row in db.execute(query, [customer])]

    def may_be_refunded(self, customer: str) -> bool:
        with self._connect() as db:
            query = "SELECT 1 FROM disputes WHERE customer = ?"
            return not db.execute(query, [customer]).fetchone()

    def refund(self, customer: str, order: str, cents: int, *, key: str) -> None:
        """A repeat with the same key changes nothing, as with a payment provider."""
        with self._connect() as db:
            changed = db.execute(
                "UPDATE orders SET refunded_cents = :cents, refund_key = :key"
                " WHERE id = :order AND customer = :customer AND :cents BETWEEN 1 AND cents"
                " AND (refund_key IS NULL OR refund_key = :key)",
                {"customer": customer, "order": order, "cents": cents, "key": key},
            )
            if not changed.rowcount:
                raise ValueError(f"{order} is not theirs, cost less than that, or was refunded.")

    def _connect(self) -> closing[sqlite3.Connection]:
        db = sqlite3.connect(self._path, isolation_level=None, timeout=30)
        db.row_factory = sqlite3.Row
        return closing(db)
