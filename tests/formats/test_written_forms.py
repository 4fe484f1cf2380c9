"""In a line format, only whole-line comments and empty lines are harmless, also against what a release has stored."""

import os
import tarfile
from pathlib import Path

import pytest

from tests.support.commands import TREES, ask
from tests.support.files import CASES, write

RULES = "*filter\n:INPUT DROP [0:0]\n-A INPUT -j ACCEPT\nCOMMIT\n"


def severities(name, record, actual, *arguments):
    write({f"golden/{name}": record, f"actual/{name}": actual})
    return [finding["severity"] for finding in ask("check", *TREES, *arguments).findings.values()]


@pytest.mark.parametrize(
    ("name", "record", "actual"),
    [
        ("hosts", "10.0.0.1 a\n", "\n  # why\n10.0.0.1 a\n\n"),
        ("hosts", "# why\n", ""),
        ("cron.d/a", "@daily root a\n", "# */5 * * * * root b\n@daily root a\n"),
        ("php.ini", "[PHP]\na = 1\n", "; why\n[PHP]\n\na = 1\n"),
        ("postgresql.conf", "port = 1\t# a\n", "# why\nport = 1\t# a\n\t\t# b\n"),
        ("a.properties", "a=1\n", "! why\na=1\n"),
        ("a.env", "A=1\n", "# why\nA=1\n"),
        ("default/a", "# Options.\nA=1\n", "# why\nA=1\n"),
        ("a.ini", "; a\n[s]\nb = 1\n", "[s]\n; why\nb = 1\n"),
        ("a.ini", "; a\r\n[s]\r\nb = 1\r\n", "[s]\r\n\r\nb = 1\r\n"),
        ("apt.conf", 'A "1";\n', '// see https://a.test\nA "1";\n'),
        ("nftables.conf", "table ip t {\n}\n", "table ip t {\n  # why\n}\n"),
    ],
)
def test_a_comment_line_or_an_empty_line_is_harmless(name, record, actual):
    assert severities(name, record, actual) == ["info"]


@pytest.mark.parametrize(
    ("name", "record", "actual"),
    [
        ("sudoers", "#includedir /a\n", " #includedir /a\n"),
        ("nginx.conf", "location ~ a$ { return 200; }\n", "location ~ a${ return 200; }\n"),
        ("php.ini", "a = 'b\nc=d'\n", "a = 'b\n; e\nc=d'\n"),
        ("iptables/rules.v4", RULES, RULES.replace("COMMIT", "COMMIT ")),
        ("ufw/user.rules", "### tuple ### allow tcp 22\n" + RULES, RULES),
        ("hosts", "10.0.0.1 a\n", "10.0.0.1  a\n"),
        ("hosts", "10.0.0.1 a\n", "10.0.0.1 a\n \n"),
        ("hosts", "10.0.0.1 a\n \n10.0.0.2 b\n", "10.0.0.1 a\n10.0.0.2 b\n \n"),
        ("hosts", "10.0.0.1 a\n", "10.0.0.1 a # why\n"),
        ("php.ini", "# a\n[PHP]\na = 1\n", "# a (b)\n[PHP]\na = 1\n"),
        ("php/8.2/fpm/pool.d/www.conf", "# a\n[www]\na = 1\n", "# a (b)\n[www]\na = 1\n"),
        ("a.ini", "; a\n[s]\nb = 1\n", "# a\n[s]\nb = 1\n"),
        ("a.ini", "; a\n[s]\nb = 1\n", "[s]\nb = 1\n  ; a\n"),
        ("a.ini", "; a\n[s]\n", f"; {'a' * 200}\n[s]\n"),
        ("a.ini", "; a\n[s]\n", "; a\u2028b\n[s]\n"),
        ("a.ini", 'a = "b\n; c\nd = e"\n', 'a = "b\n; f\nd = e"\n'),
        ("a.cnf", "; a\nb = 1\n", "; c\nb = 1\n"),
        ("default/a", "A=1\n", "# why\nA=1\n"),
        ("default/a", "# a\nA=1\n", "# a\nA=1 # why\n"),
        ("default/a", "# a\nA=1\n", "# a \\\nA=1\n"),
        ("a.env", "A=1\n", 'A="1"\n'),
        ("a.properties", "a=b\\\n  c\n", "a=b\\\n\n  c\n"),
        ("sysctl.conf", "a.b = 1\n", "a.b = 1\r\n"),
        ("rsyslog.conf", "/*\n# a\n*.* /b\n*/\n", "/*\n# a */\n*.* /b\n*/\n"),
    ],
)
def test_any_other_change_is_a_warning(name, record, actual):
    assert "warning" in severities(name, record, actual)


def test_an_ignored_field_hides_no_change_of_spacing():
    opened = RULES.replace("DROP", "ACCEPT")
    assert severities("iptables/rules.v4", RULES, opened, "--ignore", "**.policy") == []
    cut_short = opened.replace("COMMIT", "COMMIT ")
    assert severities("iptables/rules.v4", RULES, cut_short, "--ignore", "**.policy") == ["warning"]


def test_a_value_of_postgresql_is_shown_without_its_comment():
    text = "port = {}\t# (needs a restart)\nlog_line_prefix = '{} # '  # why\ninclude 'more.conf'\n"
    write({"golden/postgresql.conf": text.format(1, "a"), "actual/postgresql.conf": text.format(2, "b")})
    assert ask("check", *TREES).values == {
        "postgresql.conf:port": ("1", "2"),
        "postgresql.conf:log_line_prefix": ("'a # '", "'b # '"),
    }


@pytest.fixture
def earlier(workdir):
    """A tree with the baseline that format 2's release took. Each file holds a secret, and closed/ has mode 0600."""
    with tarfile.open(CASES / "files/earlier_baseline.tar.xz") as archive:
        archive.extractall(workdir, filter="tar")
    for path in Path("actual/closed").iterdir():
        os.chmod(path, 0o600)


def found_after(name, old, new):
    text = Path("actual", name).read_text()
    assert old in text
    write({name: text.replace(old, new)}, "actual")
    return {key: finding["severity"] for key, finding in ask("scan").findings.items()}


@pytest.mark.usefixtures("earlier")
@pytest.mark.parametrize(
    ("name", "field"),
    [("php.ini", "PHP.port"), ("postgresql.conf", "port"), ("default/app", "PORT"), ("a.properties", "port"),
     ("my.cnf", "mysqld.port"), ("cron.d/app", "PORT"), ("closed/postgresql.conf", "port"), ("closed/a.env", "PORT")],
)  # fmt: skip
def test_against_an_earlier_baseline_only_the_edited_field_differs(name, field):
    assert ask("scan").findings == {}
    assert found_after(name, "5432", "5433") == {f"{name}:{field}": "warning"}


@pytest.mark.usefixtures("earlier")
@pytest.mark.parametrize("name", ["php.ini", "postgresql.conf", "default/app", "a.properties", "cron.d/app"])
def test_against_an_earlier_baseline_a_comment_is_harmless_and_spacing_is_not(name):
    assert found_after(name, "Ours.", "Mine.") == {f"{name}:@content": "info"}
    assert found_after(name, "Mine.\n", "Mine.\n \n") == {f"{name}:@content": "warning"}


@pytest.mark.usefixtures("earlier")
def test_an_earlier_baseline_without_the_text_proves_nothing_harmless():
    assert found_after("closed/a.env", "5432", "5432 # why") == {"closed/a.env:@content": "warning"}
