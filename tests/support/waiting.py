"""Wait on a condition."""

import time


def wait_for(condition, what="the condition", timeout=20):
    """Ask less often as the wait grows, because asking takes processor time from what is awaited."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"timed out waiting for {what() if callable(what) else what}"
        time.sleep(min(0.02 + waited / 10, 0.2))
    return value
