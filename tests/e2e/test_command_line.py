"""What all commands share: help, mistakes and completion."""

import json

import pytest

from harness import ROOT, run_berth
from harness import objects as o


def test_help_and_version_are_also_commands():
    assert run_berth("version").stdout == run_berth("--version").stdout != ""
    assert run_berth("help", "sandbox", "up").stdout == run_berth("sandbox", "up", "--help").stdout != ""


def test_help_gives_choices_ranges_and_defaults():
    assert "(0 to 128; default 8)" in run_berth("sandbox", "up", "--help").stdout
    assert "--output text|json" in run_berth("plan", "--help").stdout
    assert "--listen HOST:PORT " in run_berth("scheduler", "--help").stdout


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["quueues"], 'unknown command "quueues"; the commands are scheduler, jobs,'),
        (["sandbox", "upp"], 'unknown command "upp"; the commands are up, down\n'),
        (["help", "nothing"], 'unknown command "nothing"'),
        (["sandbox"], "Stop the sandbox"),
    ],
)
def test_a_wrong_or_missing_command_is_met_with_the_right_ones(words, advice):
    result = run_berth(*words)
    assert (result.returncode, result.stdout) == (2, "")
    assert advice in result.stderr


@pytest.mark.parametrize(
    ("words", "offered"),
    [(["--output=j"], ["--output=json"]), (["--output", "=", "j"], ["json"]), (["--output", "="], ["text", "json"])],
)
def test_a_choice_is_completed_after_an_equals_sign(words, offered):
    assert run_berth("__complete", "plan", *words).stdout.split() == offered


def test_wide_queues_shows_devices_and_only_what_else_a_queue_states():
    def shown(**amounts):
        files = ["-f", ROOT / "examples/offline/nodes.yaml", "-"]
        table = run_berth(
            "queues", "-o", "wide", *files, stdin=json.dumps(o.queue("team", **amounts))
        ).stdout.splitlines()
        return {line[table[0].index("RESOURCE") :].split()[0] for line in table[1:]}

    count, memory = f"deviceclass/{o.DRIVER}", f"memory.deviceclass/{o.DRIVER}"
    # The class serves the extended resource too.
    assert shown() == {count, o.PLUGIN_GPU}
    assert shown(deserved={memory: "80Gi"}, capability={"cpu": "8"}) == {count, o.PLUGIN_GPU, memory, "cpu"}


def test_queues_shows_a_line_a_queue():
    team = o.queue("team", capability={"cpu": "8", "gpu/all": "4", "memory": "1Gi"})
    table = run_berth("queues", "-f", ROOT / "examples/offline/nodes.yaml", "-", stdin=json.dumps(team)).stdout
    assert [line.split()[0] for line in table.splitlines()] == ["QUEUE", "root", "default", "team"]
    assert table.splitlines()[-1].split()[1:3] == ["gpu/all", "(+2)"]
