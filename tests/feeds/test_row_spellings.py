"""Rows as people save them: YAML with no name to tell by, and a record that has been through a spreadsheet."""

import gzip
import json

import pytest

from tests.support.commands import ask, run, sql
from tests.support.files import stored_bytes, write

SIDES = ("--record", "record.csv", "--actual", "actual.json", "--key", "name")
YAML = {
    "list": "- name: a\n  tags: [id, name, x]\n  size: 2\n",
    "commented": "# Warehouses, all\n---\n- {name: a, size: 2}\n",
    "wrapped": "count: 1\nrows:\n- name: a\n  size: 2\n",
    "one row": "name: a\nsize: 2\n",
    "documents": "name: a\nsize: 2\n---\nname: b\nsize: 2\n",
}


@pytest.mark.parametrize("form", YAML)
def test_yaml_rows_are_known_gzipped_and_piped(form):
    write({"record.json": '[{"name": "a", "size": 1}]', "rows.yaml.gz": gzip.compress(YAML[form].encode())})
    write({"rows": YAML[form]})
    options = ("--record", "record.json", "--key", "name", "--ignore", "b")
    assert ask("check", "--actual", "rows.yaml.gz", *options).values == {"a.size": ("1", "2")}
    assert ask("ingest", "rows", *options).values == {"a.size": ("1", "2")}


@pytest.mark.parametrize("title", ["Exported: Monday", "--- Warehouses ---", "- Warehouses -", "[Exported 2025]"])
def test_a_title_is_no_yaml(title):
    write({"record.csv": f"{title}\nname,size\na,1\n", "actual.json": '[{"name": "a", "size": 1}]'})
    assert run("check", *SIDES).code == 0


def compare(cells, values, command="check", delimiter=";"):
    """Row N of the record has the Nth cell, and of the actual state the Nth value."""
    lines = [f"name{delimiter}v", *(f'r{number}{delimiter}"{cell}"' for number, cell in enumerate(cells))]
    rows = [{"name": f"r{number}", "v": value} for number, value in enumerate(values)]
    write({"record.csv": "\n".join(lines), "actual.json": json.dumps(rows)})
    return ask(command, *SIDES)


SAME = [
    ("12/31/99", "2099-12-31"), ("12/31/99", "1999-12-31"), ("11/30/2025", "2025/11/30"),
    ("120.0", "120"), ("120,00", "120"), ("120", "120.0"), ("-3.0", "-3"), ("1.20E+02", "120"), ("1,5", "1.5"),
    ("1,500,000", "1500000"), ("1.500.000", "1500000"), ("1\u00a0500", "1500"), ("1'500", "1500"),
    ("30/11/2025", "2025-11-30"), ("11/30/25", "2025-11-30"), ("4.3.2025", "2025-03-04"), ("04.03.25", "2025-03-04"),
    ("2025/3/4", "2025-03-04"), ("4-Mar-25", "2025-03-04"), ("March 4, 2025", "2025-03-04"), ("45991", "2025-11-30"),
    ("05/05/2025", "2025-05-05"), ("11/30/2025 2:05 PM", "2025-11-30T14:05:00"), ("04/03/2025", "04/03/2025"),
    ("11/30/2025 12:15:07 AM", "2025-11-30 00:15:07"), ("45991.5868055556", "2025-11-30 14:05:00"),
]  # fmt: skip
DIFFERENT = [
    ("1.10", "1.1"), ("1.1", "1.10"), ("640", "0640"), ("0640", "640"), ("1.2.10", "2010-02-01"), ("1e3", "1000"),
    ("1.23E+11", "124456789012"), ("30/11/2025 14:05", "2025-11-30 14:05:33"), ("30/11/2025", "2025-11-30T00:00:00+09:00"),
    ("80,44", "8044"), ("1E+06", "1400000"), ("31/02/2025", "2025-03-03"),
]  # fmt: skip


def test_a_respelled_cell_is_the_same_value():
    ran = compare(*zip(*SAME, strict=True))
    assert ran.values == {}
    assert ran.code == 0


def test_what_differs_in_meaning_is_drift():
    assert set(compare(*zip(*DIFFERENT, strict=True)).values) == {f"r{number}.v" for number in range(len(DIFFERENT))}


def test_drift_is_shown_as_the_clean_record_shows_it():
    found = compare(["120.0", "30/11/2025", "04/03/2025"], ["121", "2025-12-01", "2025-04-03"]).values
    assert found == {"r0.v": ("120", "121"), "r1.v": ("2025-11-30", "2025-12-01"), "r2.v": ("2025-03-04", "2025-04-03")}


@pytest.mark.parametrize(
    ("cell", "value", "doubt"),
    [("04/03/2025", "2025-03-04", "day and month"), ("04/03/2025", "2025-04-03", "day and month"), ("1.500", "1500", "thousands")],
)  # fmt: skip
def test_an_ambiguous_cell_blinds_its_row_alone_until_another_cell_settles_it(cell, value, doubt):
    ran = compare([cell, "on"], [value, "off"], "scan")
    assert ran.code == 2
    assert list(ran.values) == ["r1.v"]
    (spot,) = ran.target["blind_spots"]
    assert "record.csv line 2: in the column v" in spot["reason"]
    assert doubt in spot["reason"]
    assert (
        compare([cell, "30/11/2025", "2.500.000"], [value, "2025-11-30", "2500000"], "scan").target["blind_spots"] == []
    )


def test_between_commas_a_comma_groups_thousands():
    assert list(compare(["1,500", "1.500"], ["1500", "1500"], delimiter=",").values) == ["r1.v"]


def test_an_exact_rule_leaves_the_cell_as_typed():
    config = '[target.t]\nrecord = "record.csv"\nactual = "actual.json"\nkey = "name"\n'
    compare(["2.0"], ["2"])
    write({"driftline.toml": config + '[[target.t.rule]]\nmatch = "*.v"\ncompare = "exact"\n'})
    assert ask("check").values == {"r0.v": ("2.0", "2")}


def test_the_record_rests_while_rows_with_respelled_keys_change_and_vanish(watch):
    def rows(*pairs):
        write({"actual.json": json.dumps([{"name": name, "size": size, "password": 4711} for name, size in pairs])})

    write({"record.csv": "name,size,password\n1001.0,120.0,4711.0\n30/11/2025,7.0,4711.0\n"})
    rows((1001, 120), ("2025-11-30", 7))
    assert run("scan", *SIDES).code == 0
    daemon = watch()
    rows((1001, "auto"))
    daemon.expect({"1001.size": "manual_change", "2025-11-30": "missing_item"})
    rows((1001, 120), ("2025-11-30", 7))
    daemon.expect(set())
    assert len(sql("FROM record_versions")) == 1
    assert {row["resolution"] for row in sql("FROM drift_episodes")} == {"reverted"}
    assert b"4711.0" not in stored_bytes(".driftline")


def test_a_number_that_lost_digits_is_not_called_drift_or_clean():
    compare(["1.23457E+11"], ["123456789012"])
    result = run("check", *SIDES)
    assert result.code == 2
    assert "cut digits off" in result.out + result.err
    assert len(compare(["1.23457E+11"], ["223456789012"]).findings) == 1


@pytest.mark.parametrize("rows", ['a\t1\t"x\nb\t2\ty\n', 'a\t1\t"x\nb\t2\ty\nc\t3\tz"\n'])
def test_an_open_quote_swallows_no_row(rows):
    write({"record.csv": "name,v\na,1\n", "actual.tsv": f"name\tv\tnote\n{rows}"})
    result = run("check", "--record", "record.csv", "--actual", "actual.tsv", "--key", "name")
    assert result.code == 2
    assert "a quote is not closed" in result.out + result.err


def test_only_a_record_can_comment_out_a_row():
    write({"record.csv": "name,v\na,1\n# b,2\n", "actual.csv": "note,name,v\n,a,1\n# by bob,c,2\n# 2 rows\n"})
    assert ask("check", "--record", "record.csv", "--actual", "actual.csv", "--key", "name").kinds == {
        "c": "out_of_record"
    }


def test_a_quoted_cell_may_hold_lines_and_tabs():
    write(dict.fromkeys(("record.csv", "actual.tsv"), 'name\tv\na\t"x\n\ty"\n'))
    assert run("check", "--record", "record.csv", "--actual", "actual.tsv", "--key", "name").code == 0
