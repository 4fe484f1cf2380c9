"""A finding about a whole file goes on in its fields. A rule that says `text` stands for the earlier release."""

import pytest

from tests.support.commands import ask, run, sql
from tests.support.files import write

CONFIG = '[target.t]\nrecord = "golden"\nactual = "actual"\n'
AS_TEXT = CONFIG + '[[target.t.rule]]\nmatch = "hosts"\nformat = "text"\n'


@pytest.fixture
def whole():
    """The acknowledged finding of the earlier release."""
    write(
        {
            "golden/hosts": "10.0.0.1 a\n10.0.0.2 b\n",
            "actual/hosts": "10.0.0.8 a\n10.0.0.9 b\n",
            "driftline.toml": AS_TEXT,
        }
    )
    run("scan")
    run("ack", "hosts:@content", "--for", "1h", "--reason", "a move")
    finding = ask("status").findings["hosts:@content"]
    write({"driftline.toml": CONFIG})
    return finding


def test_the_fields_keep_its_age_and_its_acknowledgement_and_nobody_is_told(whole):
    events = sql("FROM audit_events")
    found = ask("scan").findings
    assert run("check").code == 0
    assert set(found) == {"hosts:a.address", "hosts:b.address"}
    for name in ("born_at", "detected_at", "acknowledged_until", "acknowledged_reason", "change_set"):
        assert {each[name] for each in found.values()} == {whole[name]}
    assert sql("FROM audit_events") == events
    assert len(sql("FROM open_drift")) == 2


@pytest.mark.slow
def test_what_changed_meanwhile_is_not_acknowledged(whole, watch):
    write({"actual/hosts": "10.0.0.1 a\n10.6.6.6 b\n10.0.0.3 c\n"})
    assert run("check").code == 1
    daemon = watch()
    found = daemon.expect({"hosts:b.address", "hosts:c"})
    assert not any(each["acknowledged"] for each in found.values())
    assert found["hosts:b.address"]["born_at"] == whole["born_at"]
    assert found["hosts:c"]["born_at"] > whole["born_at"]
    assert sql("SELECT key, resolution FROM drift_episodes WHERE closed_at IS NOT NULL ORDER BY key") == [
        {"key": "hosts:@content", "resolution": "unmanaged"},
        {"key": "hosts:a.address", "resolution": "reverted"},
    ]


def test_a_pending_change_stays_pending():
    write({"golden/hosts": "10.0.0.1 a\n", "actual/hosts": "10.0.0.1 a\n", "driftline.toml": AS_TEXT})
    run("scan")
    write({"golden/hosts": "10.0.0.2 a\n"})
    assert ask("scan").kinds == {"hosts:@content": "pending"}
    write({"driftline.toml": CONFIG})
    assert ask("scan").kinds == ask("scan").kinds == {"hosts:a.address": "pending"}
