"""What the ledger remembers of names that came and went."""

import tracemalloc

from driftline.schemas.keys import Key
from driftline.schemas.reverts import Revert, Reverts


def key(number):
    return Key(("spool", f"a-job-with-a-rather-long-name-{number}"))


def test_a_revert_takes_little_memory_until_it_is_dropped():
    reverts, count = Reverts(), 20_000
    tracemalloc.start()
    try:
        for number in range(count):
            reverts.add(key(number), Revert(number, closed_at=number, value_hash=-1, returns=2, corrected=True))
        held = tracemalloc.get_traced_memory()[0]
        reverts.drop_older(count - 1)
        left = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held / count < 200
    assert left < held / 10
    assert reverts.pop(key(count - 2)) is None
    assert reverts.pop(key(count - 1)) == Revert(count - 1, count - 1, -1, 2, True)
