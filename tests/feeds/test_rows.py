"""The rows layout, and targets that run a command."""

import glob
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.commands import ask, run, sql
from tests.support.files import ROOT, stored_bytes, write
from tests.support.network import free_port
from tests.support.programs import program
from tests.support.waiting import wait_for

DECLARED = '[{"name": "ANALYTICS", "retention_time": 1, "comment": null}, {"name": "Café", "size": "X-Small"}]'
ROWS = [
    {"name": "ANALYTICS", "retention_time": 7, "size": "Large", "comment": "a, b; c"},
    {"name": "Café", "retention_time": 1, "size": "X-Small", "comment": ""},
    {"name": "SCRATCH", "retention_time": 0, "size": "Small", "comment": ""},
]
CSV = 'name,retention_time,size,comment\nANALYTICS,7,Large,"a, b; c"\nCafé,1,X-Small,\nSCRATCH,0,Small,\n'
SEMICOLONS = (
    'NAME;Retention Time;Size;Comment\r\nANALYTICS;7;Large;"a, b; c"\r\n;;;\r\nCafé;1;X-Small;\r\nSCRATCH;0;Small;\r\n'
)
FORMS = {
    "json": json.dumps(ROWS, indent=1),
    "wrapped": json.dumps({"count": 3, "rows": ROWS}),
    "lines": "\n".join(map(json.dumps, ROWS)),
    "upper case": json.dumps([{name.upper(): value for name, value in row.items()} for row in ROWS]),
    "csv": CSV,
    "psql": CSV + "(3 rows)\n",
    "spreadsheet": ("Warehouses, as of Monday;;;\r\n\r\n" + SEMICOLONS).encode("utf-8-sig"),
    "windows": ("sep=;\r\n" + SEMICOLONS).encode(),
    "unicode text": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "properties": "\n\n".join("\n".join(f"{name}={value}" for name, value in row.items()) for row in ROWS),
}


def command_target(code, more=""):
    command = json.dumps([sys.executable, "-c", code])
    write({"driftline.toml": f'[target.t]\ncommand = {command}\nkey = "name"\nrecord = "record.json"\n{more}'})
    write({"record.json": DECLARED, "rows": CSV})


@pytest.mark.parametrize("form", FORMS)
def test_rows_in_any_form_against_declared_ones(form):
    write({"record.json": DECLARED, "rows": FORMS[form]})
    ran = ask("check", "--record", "record.json", "--actual", "rows", "--key", "name")
    assert ran.values == {"ANALYTICS.retention_time": ("1", "7"), "SCRATCH": (None, "present")}


def test_in_a_csv_record_an_empty_cell_is_unmanaged():
    write({"record.csv": "Name;Size;Retention Time\nANALYTICS;;7\nCafé;Large\nGONE\n", "rows": FORMS["json"]})
    ran = ask("check", "--record", "record.csv", "--actual", "rows", "--key", "NAME", "--ignore", "SCRATCH")
    assert ran.kinds == {"Café.size": "manual_change", "GONE": "missing_item"}


def test_a_key_of_two_columns_and_a_nested_list():
    table = {"schema": "app", "name": "users"}
    columns = [
        {"name": "new", "type": "int"},
        {"name": "mail", "type": "text", "comment": "x"},
        {"name": "id", "type": "text"},
    ]
    config = '[target.t]\nrecord = "r.json"\nactual = "a.json"\nkey = ["schema", "name"]\n'
    write({"driftline.toml": config + '[[target.t.rule]]\nmatch = "**.columns"\nlist_key = "name"'})
    write(
        {"r.json": json.dumps([table | {"columns": [{"name": "id", "type": "int"}, {"name": "mail", "type": None}]}])}
    )
    write({"a.json": json.dumps([table | {"columns": columns}])})
    assert ask("check").kinds == {
        "app.users.columns[name=id].type": "manual_change",
        "app.users.columns[name=new]": "out_of_record",
    }


def test_against_a_baseline_every_column_counts_and_secrets_are_sealed():
    write({"rows": "name,value\nwork_mem,4MB\nDB_PASSWORD,CANARY1\n"})
    assert run("baseline", "rows", "--key", "name").code == 0
    write({"rows": "name,value\nwork_mem,8MB\nDB_PASSWORD,CANARY2\n"})
    assert ask("scan").values == {"work_mem.value": ("4MB", "8MB"), "DB_PASSWORD.value": ("(sensitive)",) * 2}
    assert b"CANARY" not in stored_bytes(".driftline")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CSV + "SCRATCH,1,Small,\n", "duplicate row keys: SCRATCH (the input line 4 and the input line 5)"),
        (CSV[:-8], "cut short"),
        (CSV.replace("name", "nme"), "did you mean 'nme'"),
        (CSV.replace('"', ""), "5 cells under a header of 4"),
        (CSV.partition("\n")[0], "has no rows"),
        ("[]", "has no rows"),
        ('[{"id": 1}]', "no plain value in the key column 'name'"),
        (FORMS["lines"][:-9], "the input:3: not valid JSON"),
    ],
    ids=lambda value: value[-15:],
)
def test_bad_rows_are_blind(text, cause):
    write({"record.json": DECLARED, "good": CSV, "bad": text})
    before = ask("ingest", "good", "--record", "record.json", "--key", "name")
    ran = ask("ingest", "bad")
    assert (ran.code, ran.json["status"], ran.kinds) == (2, "blind", before.kinds)
    assert cause in ran.err


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (
            "import sys; print(open('rows').read()); sys.exit('CANARY: Connection refused')",
            "exited with status 1: connection refused",
        ),
        ("import time; time.sleep(600)", "timed out after 1s"),
        ("while True: print('x' * 9999)", "printed more than max_output_mb = 1"),
        ("pass", "is empty"),
    ],
)
def test_a_command_that_fails_or_hangs_is_blind(code, cause):
    command_target(code, 'timeout = "1s"\nmax_output_mb = 1')
    ran = ask("scan")
    assert (ran.code, ran.json["status"], ran.kinds, cause in ran.err) == (2, "blind", {}, True)
    assert b"CANARY" not in stored_bytes(".driftline")


def test_identical_output_is_a_successful_look_and_a_hung_command_does_not_hold_up_a_stop(watch):
    command_target("print(open('rows').read())", 'every = "100ms"\nstale_after = "1h"')
    daemon = watch()
    first = daemon.metric("last_success_timestamp_seconds")
    daemon.wait(lambda: daemon.metric("last_success_timestamp_seconds") > first)
    os.mkfifo("pipe")
    os.rename("pipe", "rows")
    with open("rows", "w"):  # Returns once the command is reading, and leaves it waiting.
        assert daemon.stop() == 0


@pytest.mark.slow
def test_a_source_that_goes_quiet_is_blind_with_or_without_a_daemon(watch):
    write({"record.json": DECLARED, "rows": CSV})
    assert run("ingest", "rows", "--record", "record.json", "--key", "name", "--stale-after", "1500ms").code == 1
    wait_for(lambda: "stale" in run("status").err)
    daemon = watch()
    assert (daemon.metric("blind_spots"), daemon.metric("target_up")) == (1, 0)
    assert run("ingest", "rows").code == 1
    daemon.wait(lambda: daemon.metric("blind_spots") == 1)
    assert len(sql("FROM blind_spots")) == len(sql("FROM drift_episodes")) == 2


@pytest.fixture
def postgres():
    binaries = Path(program(*sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")), "initdb")).parent
    folder, port = tempfile.mkdtemp(), str(free_port())
    owner = {"user": "postgres", "cwd": folder} if os.geteuid() == 0 else {}  # It refuses to run as root.
    if owner:
        shutil.chown(folder, "postgres")
    subprocess.run(
        [binaries / "initdb", "-NA", "trust", "-U", "admin", folder], check=True, capture_output=True, **owner
    )
    psql = [str(binaries / "psql"), "-X", "-h", "127.0.0.1", "-p", port, "-U", "admin", "-d", "postgres", "--csv", "-c"]
    options = ["-D", folder, "-p", port, "-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories="]
    with subprocess.Popen([binaries / "postgres", *options], stderr=subprocess.DEVNULL, **owner) as server:
        try:
            wait_for(lambda: subprocess.run([*psql, "SELECT 1"], capture_output=True).returncode == 0, "PostgreSQL")
            yield server, psql
        finally:
            server.terminate()
    shutil.rmtree(folder)


@pytest.mark.slow
def test_a_real_postgresql_through_command_targets(postgres, watch):
    server, psql = postgres
    queries = {
        "settings": "SELECT name, setting FROM pg_settings",
        "roles": "SELECT rolname AS name, rolsuper FROM pg_roles",
    }
    tables = (
        f'[target.{name}]\ncommand = {json.dumps([*psql, query])}\nkey = "name"\nevery = "200ms"\n'
        for name, query in queries.items()
    )
    write({"driftline.toml": "".join(tables)})
    assert run("baseline").code == 0
    daemon = watch()
    for statement in ("ALTER SYSTEM SET work_mem = '8MB'", "SELECT pg_reload_conf()", "CREATE ROLE intruder SUPERUSER"):
        subprocess.run([*psql, statement], check=True, capture_output=True)
    assert (
        daemon.expect({"work_mem.setting": "manual_change"}, "-t", "settings")["work_mem.setting"]["actual"] == "8192"
    )
    daemon.expect({"intruder": "out_of_record"}, "-t", "roles")
    server.terminate()
    daemon.wait(lambda: daemon.metric("blind_spots") == 2)
    assert (ask("status").json["status"], len(sql("FROM open_drift"))) == ("blind", 2)


@pytest.mark.parametrize(
    "form",
    [
        "name,v\nZoë,1\nold,{}\n",
        '[{{"name": "Zoë", "v": 1}}, {{"name": "old", "v": "{}"}}]',
        "name=Zoë\nv=1\n\nname=old\nv={}\n",
    ],
)
def test_bytes_that_do_not_decode_keep_their_identity_and_garble_no_other_row(form):
    def ingest(byte, *flags):
        write({"rows": form.format("@").encode().replace(b"@", byte)})
        return ask("ingest", "rows", "--key", "name", *flags)

    assert "is not UTF-8" in ingest(b"\x81", "--baseline").target["notes"][0]
    assert ingest(b"\x8d").values == {"old.v": ("\\x81", "\\x8d")}
    assert {row["resource"] for row in sql("FROM current_state")} == {"Zoë", "old"}


def test_the_history_of_rows_can_be_compared_after_they_left_the_config():
    other = '[target.other]\nactual = "tree"\n'
    write({"driftline.toml": f'{other}[target.t]\nactual = "rows.csv"\nkey = "name"\n', "tree/a": "1"})
    write({"rows.csv": "name,size\na,1\n"})
    run("baseline")
    write({"rows.csv": "name,size\na,2\n"})
    run("scan")
    write({"driftline.toml": other})
    run("scan")
    changes = ask("diff", "--from", "2").json["changes"]
    assert [(change["key"], change["before"], change["after"]) for change in changes] == [("a.size", "1", "2")]


def test_each_value_of_a_repeated_property_counts():
    unit = "Id=app.service\nExecStartPre=/bin/{}\nExecStartPre=/bin/last\n"
    write({"units.txt": unit.format("first")})
    assert run("baseline", "units.txt", "--layout", "rows", "--key", "Id").code == 0
    write({"units.txt": unit.format("other")})
    assert list(ask("check").values.values()) == [("/bin/first", "/bin/other")]


@pytest.mark.slow
@pytest.mark.parametrize("empty", ["", "\n", "[]", "name,version\n"])
@pytest.mark.parametrize("record", [None, "record.csv"])
def test_a_list_that_must_stay_empty_can_be_watched(watch, empty, record):
    write({"rows.csv": empty, "record.csv": empty})
    options = ["rows.csv", "--layout", "rows", "--key", "name"]
    first = ["scan", "--record", record, "--actual"] if record else ["baseline"]
    assert (run(*first, *options).code, run(*first, *options, "--allow-empty").code, run("scan").code) == (2, 0, 0)
    daemon = watch()
    write({"rows.csv": "name,version\ntelnetd,1\n"})
    daemon.expect({"telnetd": "out_of_record"})
    write({"rows.csv": empty})
    daemon.expect(set())


def test_the_documented_dpkg_command_sees_a_package_that_is_removed_and_not_purged():
    recipe = re.search(r"(?s)\[target\.packages\].*?(?=```)", (ROOT / "docs/feeds.md").read_text())[0]
    status = "Package: nginx\nStatus: {}\nMaintainer: m\nArchitecture: all\nVersion: 1\nDescription: d\n"
    write({"driftline.toml": recipe.replace('"dpkg-query"', f'"{program("dpkg-query")}", "--admindir=dpkg"')})
    write({"dpkg/status": status.format("install ok installed")})
    assert run("baseline").code == 0
    write({"dpkg/status": status.format("deinstall ok config-files")})
    assert list(ask("check").values.values()) == [("installed", "config-files")]
