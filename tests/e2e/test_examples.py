"""Every file under examples/ is run, here or by a test that LIVE names. test_sandbox.py applies those of PLANS too."""

import json
import os
import re
import shlex
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from harness import BERTH, ROOT, eventually, run_berth

EXAMPLES = ROOT / "examples"
NODES = "offline/nodes.yaml"

# The files, and how many pods of each workload `berth plan` then binds, evicts and keeps waiting.
PLANS = {
    "ceilings": (
        [NODES, "1-queues.yaml", "2-gang.yaml", "3-over-quota.yaml", "4-too-big.yaml"],
        {"bind pretrain": 3, "wait sweep": 2, "wait giant": 1},
    ),
    "borrowing": ([NODES, "sharing/1-queues.yaml", "sharing/2-team-a.yaml"], {"bind team-a": 4}),
    "reclaiming": (
        [NODES, "offline/team-a-running.yaml", "sharing/1-queues.yaml", "sharing/3-team-b.yaml"],
        {"evict team-a": 2, "wait team-b": 2},
    ),
    "kai": ([NODES, "workloads/0-queue.yaml", "workloads/kai.yaml"], {"bind from-kai": 2}),
    "grove": (
        [NODES, "workloads/0-queue.yaml", "workloads/grove.yaml"],
        {"bind prefill": 1, "bind decode": 1, "wait decode": 1},
    ),
    "pytorch": ([NODES, "jobs/pytorch.yaml"], {"bind finetune-master": 1, "bind finetune-worker": 2}),
}
# Folders whose files need controllers, or checks of their own, and the tests that must name each of those files.
LIVE = {
    "workloads": ["test_workloads.py", "test_admission.py", "test_gang_apis.py", "test_gang_apis_offline.py"],
    "jobs": ["test_cron_and_flows.py"],
    "frameworks": ["frameworks/test_frameworks.py"],
    "simulate": ["test_simulate.py"],
    "tuning": ["test_examples.py", "test_tuned.py"],
    "bookings": ["test_big_jobs.py"],
    "notice": ["test_big_jobs.py"],
    "recovery": ["test_big_jobs.py"],
}


def test_no_example_is_left_out():
    planned = {EXAMPLES / file for files, _ in PLANS.values() for file in files}

    def is_named(file):
        tests = LIVE.get(str(file.parent.relative_to(EXAMPLES)), [])
        return any(f'{file.name}"' in (Path(__file__).parent / test).read_text() for test in tests)

    files = {file for file in EXAMPLES.rglob("*.*") if file.suffix not in (".md", ".pyc")}
    assert [file for file in files - planned if not is_named(file)] == []


@pytest.mark.parametrize(("files", "expected"), PLANS.values(), ids=PLANS)
def test_the_plan_is_what_the_example_says(files, expected):
    result = run_berth("plan", "-o", "json", "-f", *(EXAMPLES / file for file in files))
    assert (result.returncode, result.stderr) == (0, "")
    decisions = [(verdict, each["pod"]) for verdict, pods in json.loads(result.stdout).items() for each in pods]
    assert Counter(f"{verdict} {re.sub(r'^default/|-[0-9]+$', '', pod)}" for verdict, pod in decisions) == expected


def test_the_profile_is_rendered_and_accepted(cluster, scheduler):
    profile = EXAMPLES / "tuning/realtime.yaml"
    settings = json.loads(run_berth("tune", "render", "-f", profile, "-o", "json").stdout)
    assert "nohz_full=2-15,18-31" in settings["kernelArgs"]
    assert (settings["kernelType"], settings["sysctls"]["net.core.rmem_max"]) == ("realtime", "16777216")
    assert settings["kubeletConfig"]["reservedSystemCPUs"] == "0-1,16-17"

    cluster.kubectl("create", "--validate=strict", "-f", profile)
    scheduler.start()
    eventually(lambda: cluster.find("RuntimeClass", "performance-realtime"), timeout=90)


def offline_scripts():
    """The blocks of the manual, and the comments of examples, whose commands use examples and need no cluster."""
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *EXAMPLES.rglob("*.md"), *EXAMPLES.rglob("*.yaml")):
        for block in re.findall(
            r"(?:^[ #]*(?:cd|berth (?:plan|simulate|why|tune render)) .*\n)+", page.read_text(), re.M
        ):
            if "examples/" in block:
                yield pytest.param(re.sub(r"(?m)^[ #]*", "", block), id=str(page.relative_to(ROOT)))


@pytest.mark.parametrize("script", sorted(offline_scripts(), key=lambda each: each.id))
def test_the_commands_that_are_shown_succeed(script, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    environment = os.environ | {"KUBECONFIG": os.devnull}
    shell = ["sh", "-ec", f'berth() {{ {shlex.quote(str(BERTH))} "$@"; }}\n{script}']
    done = subprocess.run(shell, cwd=tmp_path, env=environment, text=True, capture_output=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout
