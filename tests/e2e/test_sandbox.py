"""`berth sandbox`, and the examples in it."""

import json
import os
import re
import signal
import stat
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from harness import ROOT, Client, eventually, program, run_berth, stays, versions
from harness import objects as o
from harness.chart import render

EXAMPLES = ROOT / "examples"


class Sandbox(Client):
    def __init__(self, folder, output):
        self.folder = folder
        self.output = output
        text = (folder / "kubeconfig").read_text()
        port, authority, token = (
            re.search(pattern, text)[1] for pattern in (r"127\.0\.0\.1:(\d+)", r'authority: "(.*)"', r'token: "(.*)"')
        )
        super().__init__(int(port), Path(authority), token)

    def kubectl(self, *args):
        flags = [f"--kubeconfig={self.folder / 'kubeconfig'}", "--cache-dir="]
        done = subprocess.run([program("kubectl"), *flags, *args], text=True, capture_output=True)
        versions.skip_if_unserved(done.stderr)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def status(self, pod):
        return self.get("Pod", pod)["status"]

    def running(self, prefix):
        pods = self.items("Pod", fieldSelector="status.phase=Running")
        return [pod["spec"]["nodeName"] for pod in pods if pod["metadata"]["name"].startswith(prefix)]


def up(folder, *flags, env=None):
    return run_berth("sandbox", "up", "--dir", folder, *flags, env=env, timeout=330)


def down(folder):
    return run_berth("sandbox", "down", "--dir", folder)


@contextmanager
def started(folder, *flags):
    try:
        result = up(folder, *flags)
        assert result.returncode == 0, result.stderr
        yield Sandbox(folder, result.stdout)
    finally:
        down(folder)


def programs_in(folder):
    """The process id of each live program that works in the sandbox's folder, by name."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.readlink(process / "cwd").startswith(f"{folder}/state"):
                found[Path((process / "cmdline").read_text().split("\0")[0]).name] = int(process.name)
        except OSError:
            continue
    return found


def parent_of(pid):
    return int(re.search(r"PPid:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def bound_pod(name, annotations=None, **spec):
    pod = o.pod(name, nodeName="gpu-node-0", **spec)
    pod["metadata"]["annotations"] = {f"berth.dev/{key}": value for key, value in (annotations or {}).items()}
    return pod


def template_of(pod):
    return {"metadata": {key: pod["metadata"][key] for key in ("labels", "annotations")}, "spec": pod["spec"]}


class TestWithoutScheduler:
    @pytest.fixture(scope="class")
    def sandbox(self, tmp_path_factory):
        folder = tmp_path_factory.mktemp("sandbox") / "it's here"
        with started(folder, "--no-scheduler", "--nodes=3", "--gpus=4") as running:
            yield running

    def test_a_shell_can_evaluate_the_output(self, sandbox):
        shell = subprocess.run(["sh", "-c", sandbox.output + 'printf %s "$KUBECONFIG"'], capture_output=True, text=True)
        assert shell.stdout == str(sandbox.folder / "kubeconfig")

    def test_has_the_hardware_asked_for(self, sandbox):
        assert [line.split()[1] for line in sandbox.kubectl("get", "nodes", "--no-headers").splitlines()] == [
            "Ready"
        ] * 3
        assert [len(each["spec"]["devices"]) for each in sandbox.items("ResourceSlice")] == [4] * 3
        assert sandbox.find("DeviceClass", o.DRIVER)
        assert sandbox.items("Queue") == []

    def test_its_files_are_private(self, sandbox):
        for path in (sandbox.folder, *sandbox.folder.iterdir()):
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path

    def test_a_second_up_changes_nothing(self, sandbox):
        before = programs_in(sandbox.folder)
        again = up(sandbox.folder, "--nodes=1")
        assert (again.returncode, programs_in(sandbox.folder)) == (0, before)
        assert "already" in again.stdout

    @pytest.mark.parametrize(
        ("name", "annotations", "spec", "phase", "evidence"),
        [
            ("succeeds", {"run-for": "200ms"}, {}, "Succeeded", '"exitCode": 0'),
            ("fails", {"run-for": "200ms", "exit-code": "3"}, {}, "Failed", '"exitCode": 3'),
            ("overruns", {"run-for": "1h"}, {"activeDeadlineSeconds": 1}, "Failed", "DeadlineExceeded"),
            ("bad-time", {"run-for": "soon"}, {}, "Failed", "berth.dev/run-for"),
            ("bad-code", {"exit-code": "256"}, {}, "Failed", "berth.dev/exit-code"),
        ],
    )
    def test_a_pod_ends_as_told(self, sandbox, name, annotations, spec, phase, evidence):
        sandbox.create(bound_pod(name, annotations, restartPolicy="Never", **spec))
        eventually(lambda: sandbox.status(name)["phase"], phase)
        assert evidence in json.dumps(sandbox.status(name))

    def test_a_pod_runs_until_it_is_deleted(self, sandbox):
        setup = {"name": "setup", "image": "example.com/setup"}
        sidecar = {"name": "sidecar", "image": "example.com/sidecar", "restartPolicy": "Always"}
        sandbox.create(bound_pod("server", initContainers=[setup, sidecar], terminationGracePeriodSeconds=3600))
        eventually(lambda: sandbox.kubectl("get", "pod/server", "--no-headers").split()[1:3], ["2/2", "Running"])
        sandbox.delete("Pod", "server", grace_seconds=None)
        eventually(lambda: sandbox.find("Pod", "server"), None)

    def test_a_slow_pod_stops_within_its_grace_period(self, sandbox):
        sandbox.create(bound_pod("slow", {"stop-for": "1h"}, terminationGracePeriodSeconds=3600))
        eventually(lambda: sandbox.status("slow")["phase"], "Running")
        sandbox.delete("Pod", "slow", grace_seconds=None)
        stays(lambda: sandbox.status("slow")["phase"], "Running")
        sandbox.delete("Pod", "slow", grace_seconds=1)
        eventually(lambda: sandbox.find("Pod", "slow"), None)

    def test_jobs_complete_and_deployments_become_available(self, sandbox):
        task = template_of(bound_pod("", {"run-for": "100ms"}, restartPolicy="Never"))
        replicas = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}}
        server = template_of(bound_pod("", labels={"app": "web"}))
        sandbox.create(
            o.manifest("batch/v1", "Job", "batch", spec={"completions": 2, "template": task}),
            o.manifest("apps/v1", "Deployment", "web", spec=replicas | {"template": server}),
        )
        eventually(lambda: sandbox.get("Job", "batch")["status"].get("completionTime"))
        eventually(lambda: sandbox.get("Deployment", "web")["status"].get("availableReplicas"), 2)


class TestWithScheduler:
    @pytest.fixture(scope="class")
    def sandbox(self, tmp_path_factory):
        with started(tmp_path_factory.mktemp("sandbox")) as running:
            yield running

    def test_the_examples_do_what_they_say(self, sandbox):
        sandbox.kubectl("apply", "-f", EXAMPLES / "1-queues.yaml", "-f", EXAMPLES / "2-gang.yaml")
        eventually(lambda: sandbox.running("pretrain"), ["gpu-node-0"] * 3)
        sandbox.kubectl("apply", "-f", EXAMPLES)
        stays(lambda: sandbox.running("sweep") + sandbox.running("giant"), [], seconds=2)
        sandbox.kubectl("delete", "job/pretrain")
        eventually(lambda: len(sandbox.running("sweep")), 2)
        sandbox.kubectl("delete", "--ignore-not-found", "-f", EXAMPLES)
        eventually(lambda: sandbox.items("ResourceClaim"), [])

    def test_a_team_takes_its_share_back(self, sandbox):
        sharing = EXAMPLES / "sharing"
        sandbox.kubectl("apply", "-f", sharing / "1-queues.yaml", "-f", sharing / "2-team-a.yaml")
        eventually(lambda: len(sandbox.running("team-a")), 4)
        sandbox.kubectl("apply", "-f", sharing / "3-team-b.yaml")
        eventually(lambda: (len(sandbox.running("team-a")), len(sandbox.running("team-b"))), (2, 2))
        sandbox.kubectl("delete", "-f", sharing)

    def test_a_volcano_job_runs_to_its_end(self, sandbox):
        sandbox.kubectl("apply", "-f", EXAMPLES / "jobs")
        sandbox.kubectl("wait", "--for=jsonpath={.status.state.phase}=Completed", "--timeout=100s", "vcjob/finetune")
        assert sandbox.get("VolcanoJob", "finetune")["status"]["succeeded"] == 1
        sandbox.kubectl("delete", "-f", EXAMPLES / "jobs")

    def test_a_plain_manifest_gets_a_gpu(self, sandbox):
        sandbox.create(o.pod("plain", gpus=1, schedulerName="default-scheduler"))
        eventually(lambda: sandbox.running("plain"))

    def test_a_claim_gets_a_gpu_of_its_model(self, sandbox):
        sandbox.kubectl("delete", "pods", "--all")
        a100 = o.request(1, f"device.attributes['{o.DRIVER}'].model == 'A100'")
        sandbox.create(o.claim_template("a100", a100), o.pod("claimant", template="a100"))
        eventually(lambda: sandbox.running("claimant"), ["gpu-node-1"])

    def test_a_scheduler_that_ends_is_started_again(self, sandbox):
        first = programs_in(sandbox.folder)["berth"]
        os.kill(first, signal.SIGTERM)
        eventually(lambda: programs_in(sandbox.folder).get("berth", first) != first)


def test_racks_models_tenants_and_a_configuration(tmp_path):
    (tmp_path / "config.yaml").write_text("reclaim: off\npremiumModels: [B200]\n")
    flags = ["--nodes=4", "--racks=2", "--models=b200,L4", "--tenant=vision", "--tenant=ann@vision"]
    with started(tmp_path / "sandbox", *flags, "--config", tmp_path / "config.yaml") as sandbox:
        labels = [node["metadata"]["labels"] for node in sandbox.items("Node")]
        hardware = [(each["rack"], each["gpu.example.com/model"]) for each in labels]
        assert hardware == [("r0", "B200")] * 2 + [("r1", "L4")] * 2
        log = sandbox.folder / "logs/scheduler.log"
        eventually(lambda: re.search(r"default-scheduler.*reclaim=off", log.read_text()))
        group, *pods = o.gang("close", 2, gpus=8)
        group["spec"]["networkTopology"] = {"highestTierName": "rack"}
        sandbox.create(group, *pods)
        eventually(lambda: sorted(sandbox.running("close")), ["gpu-node-2", "gpu-node-3"])

        kubeconfig = re.search(r"As ann: +export KUBECONFIG=(.*)", sandbox.output)[1]

        def may(*words):
            command = [program("kubectl"), f"--kubeconfig={kubeconfig}", "--cache-dir=", "auth", "can-i", *words]
            return subprocess.run(command, capture_output=True).returncode == 0

        assert (may("create", "jobs.batch.volcano.sh"), may("list", "pods")) == (True, True)
        assert (may("list", "pods", "-n", "default"), may("list", "nodes")) == (False, False)
        for role in yaml.safe_load_all(render("--show-only=templates/user-roles.yaml")):
            if role["metadata"]["name"].endswith(("-view", "-edit")):
                granted = sandbox.get("ClusterRole", role["metadata"]["name"])["rules"]
                assert [rule for rule in role["rules"] if rule not in granted] == []
    assert not (tmp_path / "sandbox").exists()


@pytest.mark.parametrize(
    ("flags", "status", "complaint"),
    [
        (["--models=H100,Z9"], 2, '--models: "Z9" is not one of B200, H200'),
        (["--racks=3"], 2, "3 racks need at least as many --nodes"),
        (["--tenant=../up"], 2, "is not NAME or USER@NAMESPACE"),
        (["--tenant=a@kube-system"], 2, "is Kubernetes' own"),
        (["--tenant=a", "--tenant=a@b"], 2, "the user a is given twice"),
        (["--config=absent.yaml"], 1, "absent.yaml: No such file"),
        (["--config", EXAMPLES / "4-too-big.yaml"], 1, "4-too-big.yaml:"),
        (["--config=absent.yaml", "--no-scheduler"], 2, "cannot go with --no-scheduler"),
    ],
)
def test_a_bad_flag_is_named_and_starts_nothing(flags, status, complaint, tmp_path):
    result = up(tmp_path / "sandbox", *flags)
    assert (result.returncode, complaint in result.stderr) == (status, True), result.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_killed_sandbox_leaves_no_programs_and_can_be_started_again(tmp_path):
    folder = tmp_path / "sandbox"
    with started(folder, "--no-scheduler") as first:
        first.create(o.queue("old"))
        os.kill(parent_of(programs_in(folder)["etcd"]), signal.SIGKILL)
        eventually(lambda: programs_in(folder), {})

        with started(folder, "--no-scheduler") as second:
            assert second.items("Queue") == []
            (folder / "notes.txt").write_text("mine")
            assert down(folder).returncode == 0
            assert programs_in(folder) == {}
            assert [path.name for path in folder.iterdir()] == ["notes.txt"]


def test_a_failed_start_says_why_and_leaves_nothing(tmp_path):
    broken = tmp_path / "kube-apiserver"
    broken.write_text("#!/bin/sh\necho no such flag >&2\nexit 7\n")
    broken.chmod(0o755)
    for name in ("etcd", "kube-controller-manager"):
        (tmp_path / name).symlink_to(program(name))
    folder = tmp_path / "sandbox"

    result = up(folder, env={"KUBEBUILDER_ASSETS": str(tmp_path)})

    assert result.returncode == 1
    assert "kube-apiserver exited with status 7 after saying: no such flag" in result.stderr
    assert (folder.exists(), programs_in(folder)) == (False, {})


def test_missing_programs_are_named(tmp_path):
    result = up(
        tmp_path / "sandbox", env=dict.fromkeys(["KUBEBUILDER_ASSETS", "PATH", "XDG_CACHE_HOME"], str(tmp_path))
    )
    assert result.returncode == 1
    assert "etcd, kube-apiserver, kube-controller-manager" in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "kubeconfig").write_text("mine")
    assert "holds other files" in up(tmp_path).stderr
    assert down(tmp_path).returncode == 0
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_down_with_nothing_up_succeeds(tmp_path):
    result = run_berth("sandbox", "down", env={"XDG_STATE_HOME": str(tmp_path)})
    assert (result.returncode, result.stdout) == (0, f"No sandbox is up in {tmp_path}/berth/sandbox.\n")
