"""The wall clock."""

import time


def now() -> int:
    """The time, in microseconds since the epoch."""
    return time.time_ns() // 1000
