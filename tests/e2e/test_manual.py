"""The manual against the programs and the chart: keys, commands, flags and links."""

import json
import re
from functools import cache

import pytest
import yaml

from harness import ROOT, eventually, run_berth
from harness import objects as o
from harness.agent import run_agent
from harness.chart import CHART

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "examples/README.md"])
PROGRAMS = {"berth": run_berth, "berth-agent": run_agent}
FENCED = re.compile(r"^```.*?^```", re.M | re.S)


def spans(text):
    return re.findall(r"`([^`]+)`", text)


def reference(*pages):
    """The default of each dotted key in the tables headed "Key", or "Key under `section`", and "Default"."""
    defaults = {}
    text = "".join((ROOT / "docs" / page).read_text() for page in pages)
    for heading, rows in re.findall(r"^\| Key(.*?) \| Default \|.*\n.*\n((?:\|.*\n)+)", text, re.M):
        for row in rows.splitlines():
            keys, default = (cell.strip() for cell in row.split("|")[1:3])
            for prefix in [f"{section}." for section in spans(heading)] or [""]:
                defaults |= {prefix + key: default for key in spans(keys)}
    return defaults


def literals(defaults):
    """The defaults that are spelt as a value, and not described in words."""
    return {key: text.strip("`") for key, text in defaults.items() if re.fullmatch(r"`[^`]+`", text)}


def leaves(keys):
    return {key for key in keys if not any(other.startswith(f"{key}.") for other in keys)}


def nested(key, value):
    section, _, rest = key.partition(".")
    return {section: nested(rest, value) if rest else value}


def keys_read(complaint, prefix=""):
    """The dotted keys that a program takes. Its error for an unknown one lists the others."""
    listed = re.search(r"unknown key; the keys are (.*)", complaint(nested(f"{prefix}noSuchKey", 1)))
    keys = [prefix + name for name in listed[1].split(", ")] if listed else []
    return {leaf for key in keys for leaf in keys_read(complaint, f"{key}.") or [key]}


def without(section, defaults):
    return {key: default for key, default in defaults.items() if not key.startswith(f"{section}.")}


# The page on profiles has a section of each program's file.
SCHEDULER_KEYS = without("tuning", reference("configuration.md", "cleanup.md", "tuning-rollout.md"))
AGENT_KEYS = without("profiles", reference("nodes.md", "tuning-rollout.md"))


@pytest.mark.parametrize(
    ("run", "command", "documented"),
    [(run_berth, ["plan", "-f", "-"], SCHEDULER_KEYS), (run_agent, ["discover"], AGENT_KEYS)],
    ids=["scheduler", "agent"],
)
def test_the_reference_has_the_keys_that_are_read(run, command, documented, tmp_path):
    def complaint(config):
        (tmp_path / "config.json").write_text(json.dumps(config))
        stdin = {"stdin": json.dumps(o.node("n"))} if "-" in command else {}
        return run(*command, f"--config={tmp_path / 'config.json'}", **stdin).stderr

    assert keys_read(complaint) == leaves(documented)
    for key, default in literals(documented).items():
        assert complaint(nested(key, yaml.safe_load(default))) == "", key


def test_the_reference_has_the_defaults_that_the_scheduler_logs(scheduler):
    process = scheduler.start()
    policy = eventually(lambda: re.search(r"scheduling with (.*)\n", process.log()), timeout=90)[1]
    policy = policy.replace("m0s", "m").replace("h0m", "h")
    logged = {key: value for key, value in re.findall(r"(\w+)=(\S+)", policy) if value not in ("none", "[]")}
    stated = {key: text.replace(" ", "") for key, text in literals(SCHEDULER_KEYS).items() if "." not in key}
    assert logged == stated


def test_the_reference_has_the_charts_values_and_their_defaults():
    def flattened(values, schema, prefix=""):
        """Goes as deep as the schema's own keys do."""
        assert values.keys() == schema["properties"].keys() - {"global"}, prefix
        for name, value in values.items():
            if schema["properties"][name].get("additionalProperties") is False:
                yield from flattened(value, schema["properties"][name], f"{prefix}{name}.")
            else:
                yield prefix + name, value

    schema = json.loads((CHART / "values.schema.json").read_text())
    values = dict(flattened(yaml.safe_load((CHART / "values.yaml").read_text()), schema))
    documented = reference("install.md")
    assert documented.keys() == values.keys()
    stated = {key: yaml.safe_load(text) for key, text in literals(documented).items()}
    assert stated == {key: values[key] for key in stated}
    assert [key for key, text in documented.items() if text == "none" and values[key]] == []


@cache
def commands():
    """The flags of each command, such as "berth tune render", as its --help gives them."""

    def walk(words):
        text = PROGRAMS[words[0]](*words[1:], "--help").stdout
        declared = re.findall(r"^  (-\S+)", text, re.M)
        yield " ".join(words), [re.findall(r"--?[a-zA-Z][\w-]*", names) for names in declared]
        for inner in re.findall(r"^  (\w+)", text.partition("Subcommands:")[2].partition("\n\n")[0], re.M):
            yield from walk([*words, inner])

    return {command: flags for program in PROGRAMS for command, flags in walk([program])}


def test_every_command_and_flag_is_in_the_manual():
    texts = [page.read_text() for page in PAGES]
    assert {"berth sandbox up", "berth-agent tune revert"} <= commands().keys()
    missing = [command for command in commands() if not any(command in text for text in texts)]
    words = set(re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", "".join(texts))) | {"--help"}
    missing += [
        f"{command} {names[-1]}" for command, flags in commands().items() for names in flags if not words & {*names}
    ]
    assert not missing, ", ".join(missing)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
class TestEachPage:
    def test_its_commands_and_their_flags_exist(self, page):
        text = page.read_text()
        prose = FENCED.sub("", text)
        lines = [*"".join(FENCED.findall(text)).splitlines(), *re.findall(r"^ {4}.*", prose, re.M), *spans(prose)]
        for line in lines:
            if not (typed := re.match(r"[ $]*(berth(?:-agent)? [^#|>]*)", line)):
                continue
            command = max((each for each in commands() if f"{typed[1]} ".startswith(f"{each} ")), key=len)
            is_group = any(each.startswith(f"{command} ") for each in commands())
            assert not (is_group and re.match(r" \w", typed[1].removeprefix(command))), line
            known = {name for names in commands()[command] for name in names}
            assert set(re.findall(r"[ \[](--?[a-zA-Z][\w-]*)", typed[1])) <= known, line

    def test_its_links_lead_somewhere(self, page):
        for link in re.findall(r"]\((?!https://)([^)]+)\)", FENCED.sub("", page.read_text())):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in anchors_of(target), link


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/**/*.md") if f"({page.relative_to(ROOT)})" not in readme] == []
