"""Keep the manual and the examples true."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import get_args

import msgspec
import pytest

import driftline
from driftline.cli import COMMANDS
from driftline.collector.formats import registry
from driftline.config import TargetTable, load_config
from driftline.schemas import config
from tests.support.commands import COMMAND, REFERENCE, ask, run, spawn, sql
from tests.support.daemon import samples
from tests.support.files import ROOT, write
from tests.support.history import edit, start
from tests.support.programs import program

PAGES = {path: path.read_text() for path in (ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*.md"))}
MANUAL = "".join(PAGES.values())
NAMES = [name for section in COMMANDS.values() for name in section]


def page(name):
    return PAGES[ROOT / "docs" / f"{name}.md"]


def blocks(language, text):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_every_command_is_documented_and_every_documented_option_exists():
    assert re.findall(r"^\| `driftline (\w+)", page("commands"), re.MULTILINE) == NAMES
    helps = {name: run(name, "--help").out for name in NAMES}
    used = re.findall(r"driftline (\w+)([^`|#&\n]*)", MANUAL)
    assert [
        (name, flag)
        for name, rest in used
        if name in helps
        for flag in re.findall(r"--[\w-]+", rest)
        if flag not in helps[name]
    ] == []


def test_every_config_key_is_documented_and_every_snippet_loads():
    kinds = (config.Config, TargetTable, config.Rule, config.Trigger, config.Webhook, config.Export)
    keys = {field.name for kind in kinds for field in msgspec.structs.fields(kind)}
    assert [key for key in keys if not re.search(rf"`\[?{key}\b|^{key} = ", MANUAL, re.MULTILINE)] == []
    for snippet in blocks("toml", MANUAL):
        write({"driftline.toml": '[target.etc]\nactual = "etc"\n' * ("target.etc" in snippet) + snippet})
        assert load_config("driftline.toml") != config.Config()


def test_every_link_leads_somewhere():
    for path, text in PAGES.items():
        for place, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (path.parent / place).resolve() if place else path
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            assert target.exists(), f"{path}: {place}"
            assert anchor in ("", *(heading.lower().replace(" ", "-") for heading in headings)), f"{path}: {anchor}"


def test_every_metric_is_documented(reference, watch):
    write({"driftline.toml": 'item_series = 1\n[target.t]\nrecord = "record.infra"\nactual = "actual"'})
    names = {re.sub(r"^driftline_|_(bucket|sum|count)$", "", sample.name) for sample in samples(watch().scrape())}
    assert [name for name in names if not re.search(rf"`{name}\b", page("metrics"))] == []


@pytest.mark.slow
def test_each_cookbook_question_has_an_answer_in_the_simulated_month():
    run("simulate", "--scan-every", "30", "--state-dir", ".driftline")
    answers = [sql(query) for query in blocks("sql", page("sql").partition("### Files")[0])]
    assert (len(answers), all(answers)) == (12, True)
    assert (
        sum(row["items"] for row in answers[2])
        == answers[9][0]["open_total"]
        == ask("status").target["counts"]["drift"]
    )
    assert [view["name"] for view in sql("SHOW TABLES") if f"`{view['name']}`" not in page("sql")] == []


def test_each_cookbook_question_about_files_has_an_answer():
    start({"ssh/sshd_config": "PermitRootLogin no\n"})
    edit({"ssh/sshd_config": "PermitRootLogin yes\n"})
    now, changed, diffs, held = (sql(query) for query in blocks("sql", page("sql").partition("### Files")[2]))
    assert [row["value"] for row in (*now, *changed, *held)] == ["yes", "yes", "no", "yes"]
    assert diffs[0]["diff"].endswith("+PermitRootLogin yes")


@pytest.mark.parametrize(
    ("example", "keys"),
    [
        ("terraform", ["aws_sqs_queue.jobs.visibility_timeout_seconds"]),
        ("kubernetes", ["spec.replicas", "containers[name=api].env"]),
        ("ansible", ["web1/message of the day:@content"]),
        ("rows", ["ANALYTICS.size", "SCRATCH"]),
    ],
)
def test_the_examples_find_what_they_say(example, keys):
    if example == "ansible":
        program("ansible-playbook")
    shutil.copytree(ROOT / "examples" / example, ".", dirs_exist_ok=True)
    home = dict.fromkeys(("ANSIBLE_LOCAL_TEMP", "ANSIBLE_REMOTE_TEMP"), os.path.abspath("tmp"))
    ran = spawn("check", "--format", "json", env=os.environ | home)
    found = [key for key, finding in ran.findings.items() if finding["severity"] != "info"]
    assert (ran.code, len(found), all(map(str.endswith, found, keys))) == (1, len(keys), True), ran.out


@pytest.mark.slow
def test_the_backup_and_restore_steps_work(reference, watch):
    daemon = watch(*REFERENCE)
    before = sql("SELECT key, born_at FROM open_drift ORDER BY key")
    (script,) = (block for block in blocks("sh", page("operations")) if "tar czf" in block)
    script = script.replace("/var/lib/driftline", ".driftline").replace("driftline sql", f"{' '.join(COMMAND)} sql")
    subprocess.run(["sh", "-ec", script], check=True, capture_output=True)
    daemon.stop()
    shutil.rmtree(".driftline")
    os.mkdir(".driftline")
    subprocess.run(["tar", "xzf", "driftline.tgz", "-C", ".driftline"], check=True)
    shutil.copy(".driftline/history.duckdb", ".driftline/driftline.duckdb")
    watch()
    assert sql("SELECT key, born_at FROM open_drift ORDER BY key") == before


@pytest.mark.slow
def test_the_readmes_first_steps_the_demo_and_completion(etc):
    assert [
        run(*command.split()).code for command in ("init etc --preset linux", "baseline", "status", "init etc")
    ] == [0, 0, 0, 2]
    demo = spawn("demo")
    assert (
        demo.code,
        "9 drifted (an apply would fix 6), 3 provider defaults" in demo.out,
        demo.out.count("caught in"),
    ) == (0, True, 3)
    typed = {"_DRIFTLINE_COMPLETE": "bash_complete", "COMP_WORDS": "driftline ad", "COMP_CWORD": "1"}
    assert spawn(env=os.environ | typed).out.split() == ["plain,adopt"]


def test_the_python_example(reference, capsys):
    exec(blocks("python", page("commands"))[0])
    assert "machine.collector.count 3 5" in capsys.readouterr().out
    with pytest.raises(driftline.DriftlineError, match="no history"):
        driftline.status(Path("nowhere"))


def test_the_configs_schema_names_every_format():
    assert set(get_args(config.FormatName)) == set(registry.format_names())


def test_every_source_file_that_the_architecture_names_exists():
    sources = [
        str(path)
        for folder in ("collector", "differ", "driftline", "exporter", "schemas")
        for path in (ROOT / folder).rglob("*.py")
    ]
    named = set(re.findall(r"`([a-z_/]+\.py)`", page("architecture")))
    assert [name for name in named if not any(source.endswith(f"/{name}") for source in sources)] == []
