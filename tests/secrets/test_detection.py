"""What is taken for a secret in a file that all may read, and what is not.

The cases in more-secrets.json and more-ordinary.json are model-labelled. One that is marked `by_look` has nothing but
the look of its value to give it away.
"""

import json
import random
import string

import pytest

from driftline.collector.formats.registry import format_names
from driftline.collector.secrets.detection import secrets_in
from driftline.collector.secrets.tables import listed_words
from tests.support.commands import ask, run
from tests.support.files import CASES, stored_bytes, write


def cases(*names):
    return [case for name in names for case in json.loads((CASES / f"files/{name}.json").read_text())]


def findings_after_a_change(chosen, before, after):
    write({case["path"]: case["text"].replace("@S@", before(case)) for case in chosen}, "actual")
    run("baseline", "actual")
    write({case["path"]: case["text"].replace("@S@", after(case)) for case in chosen}, "actual")
    return list(ask("scan").findings.values())


def found_in(text):
    return [text[start:end] for start, end in secrets_in(text)]


@pytest.mark.parametrize("looks_generated", [True, False])
def test_secrets_are_hidden_and_their_drift_is_found(looks_generated):
    chosen = [case for case in cases("more-secrets") if looks_generated or not case.get("by_look")]
    tail = "x7Hn2Rk9WmQ" if looks_generated else ""
    findings = findings_after_a_change(chosen, lambda _: f"CANARY1{tail}", lambda _: f"CANARY2{tail}")
    assert {finding["resource"] for finding in findings} == {case["path"] for case in chosen}
    assert [finding["key"] for finding in findings if "CANARY" in str(finding)] == []
    assert b"CANARY" not in stored_bytes(".driftline")


def test_ordinary_values_are_shown():
    chosen = [case for case in cases("ordinary", "more-ordinary") if not case.get("still_hidden")]
    findings = findings_after_a_change(chosen, lambda case: case["before"], lambda case: case["after"])
    shown = dict.fromkeys((case["path"] for case in chosen), "")
    for finding in findings:
        shown[finding["resource"]] += f"{finding['key']} {finding['actual']} {finding['diff']}".replace("\\", "")
    assert [case["path"] for case in chosen if case["after"].replace("\\", "") not in shown[case["path"]]] == []


@pytest.mark.parametrize(("length", "least_share"), [(12, 0.8), (16, 0.9), (24, 0.98)])
def test_most_generated_passwords_are_known_by_their_look(length, least_share):
    generator = random.Random(length)
    words = ["".join(generator.choices(string.ascii_letters + string.digits, k=length)) for _ in range(300)]
    assert sum(found_in(f"peer a {word} 3\n") == [word] for word in words) >= least_share * len(words)


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("run --key=open sesame now --port 1\n", "open sesame now"),
        ("run --token=two words > log\n", "two words"),
        ("run --token=word /srv/a\n", "word"),
        ("at postgres://a:secret@db/x\n", "secret"),
        ("at postgres://a:12/3@db/x\n", "12/3"),
        ("at postgres://a:b c@db/x\n", "b c"),
        ("peer a Tr0ub4dor&3\n", "Tr0ub4dor&3"),
        ("peer a Winter2024!\n", "Winter2024!"),
        ("peer /hooks/q7-Zx9Kp2mW4vB/send\n", "q7-Zx9Kp2mW4vB"),
        ("password_hash = $P$B1x\n", "$P$B1x"),
        ("password_backend = hunter2\n", "hunter2"),
        ("DB_PASSWORD=super-secret\n", "super-secret"),
        ("DB_PASSWORD=shift+home\n", "shift+home"),
        ("DB_PASSWORD='$uperman'\n", "$uperman"),
        ("PASSWORD_PROD=letmein\n", "letmein"),
    ],
)
def test_where_a_secret_starts_and_ends(text, secret):
    assert found_in(text) == [secret]


def test_a_secret_is_still_found_in_a_format_whose_keywords_announce_none():
    texts = [
        {"path": "sudoers.d/a", "text": "bob ALL=/usr/bin/app --password @S@\n"},
        {"path": "pam.d/a", "text": "auth required pam_mysql.so user=a passwd=@S@\n"},
        {"path": "nsswitch.conf", "text": "# password: @S@\npasswd: files\n"},
    ]
    assert len(findings_after_a_change(texts, lambda _: "CANARY1", lambda _: "CANARY2")) == len(texts)
    assert b"CANARY" not in stored_bytes(".driftline")


def test_the_formats_that_the_table_names_exist():
    assert listed_words("formats_without_secret_keywords") <= set(format_names())
