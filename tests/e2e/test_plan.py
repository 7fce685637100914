"""`berth plan` on files and standard input. No control plane is needed."""

import json
import random
import subprocess

import pytest

from harness import BERTH, run_berth
from harness import objects as o


def as_list(objects):
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


def run_plan(objects, *flags):
    done = run_berth("plan", "-f", "-", *flags, stdin=as_list(objects))
    assert done.returncode == 0, done.stderr
    return done


def plan(objects, *flags):
    return json.loads(run_plan(objects, "-o", "json", *flags).stdout)


def pods(entries):
    return [entry["pod"] for entry in entries]


def cluster_with(gpus):
    return [o.device_class(), o.claim_template("one"), *o.gpu_node("n1", gpus)]


def running(pod):
    pod["spec"]["nodeName"] = "n1"
    return pod | {"status": {"phase": "Running"}}


def contended():
    urgent = o.pod("urgent", gpus=1, priorityClassName="high")
    return [o.node("n1", gpus=1), o.priority_class("high", 10), running(o.pod("low", gpus=1)), urgent]


def test_one_gang_starts_and_the_other_waits_whole():
    result = plan([*cluster_with(4), *o.gang("a", 3, template="one"), *o.gang("b", 3, template="one")])
    assert pods(result["bind"]) == ["default/a-0", "default/a-1", "default/a-2"]
    assert pods(result["wait"]) == ["default/b-0", "default/b-1", "default/b-2"]
    assert all(wait["reason"] and wait["message"] for wait in result["wait"])
    devices = [device for entry in result["bind"] for device in entry["devices"]]
    assert len({device.pop("device") for device in devices}) == 3
    assert devices[0] == {"claim": "a-0-gpu", "request": "gpu", "driver": o.DRIVER, "pool": "n1"}


def test_the_order_of_documents_does_not_matter():
    objects = [*cluster_with(4), *o.gpu_node("n2", 2), *o.gang("a", 3, template="one"), *o.gang("b", 4, template="one")]
    expected = plan(objects)
    for seed in range(3):
        random.Random(seed).shuffle(objects)
        assert plan(objects) == expected


def test_json_always_has_three_lists():
    assert plan([]) == {"bind": [], "evict": [], "wait": []}


def test_a_higher_priority_evicts_a_lower():
    result = plan(contended())
    assert [(entry["pod"], entry["reason"]) for entry in result["evict"]] == [("default/low", "Preempted")]


def volcano_config_map(text, namespace="volcano-system"):
    metadata = {"name": "volcano-scheduler-configmap", "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"volcano-scheduler.conf": text}}


def root_storing(policy):
    root = o.queue("root")
    root["metadata"]["annotations"] = {"berth.dev/volcano-policy": json.dumps(policy)}
    return root


@pytest.mark.parametrize(
    ("objects", "evicts", "warning"),
    [
        ([volcano_config_map("actions: allocate, shuffle")], False, "action shuffle"),
        ([volcano_config_map("actions: allocate", namespace="other")], True, ""),
        ([volcano_config_map("actions: [")], False, "is broken"),
        ([root_storing({"preemption": False})], False, ""),
        ([root_storing({"preemption": False}), volcano_config_map("actions: preempt")], True, ""),
        ([root_storing({"preemption": True}), volcano_config_map("actions: [")], True, "is broken"),
    ],
)
def test_volcanos_policy_gives_the_defaults(objects, evicts, warning):
    done = run_plan([*contended(), *objects], "-o", "json")
    assert bool(json.loads(done.stdout)["evict"]) == evicts
    assert warning in done.stderr
    assert len(done.stderr.splitlines()) == (1 if warning else 0)


@pytest.mark.parametrize(("text", "evicts"), [("preemption: true", True), ("searchBudget: 5000", False)])
def test_the_configuration_overrides_volcanos_policy_key_by_key(tmp_path, text, evicts):
    config = tmp_path / "berth.yaml"
    config.write_text(text)
    assert bool(plan([*contended(), volcano_config_map("actions: allocate")], "--config", config)["evict"]) == evicts


def test_a_quota_dimension_may_carry_the_domain_of_its_class():
    queue = o.queue("q", dra={"capability": {o.DRIVER: {"capacity": {f"{o.DRIVER}/memory": "100Gi"}}}})
    members = [o.pod(name, template="one", queue="q") for name in "ab"]
    assert pods(plan([*cluster_with(2), queue, *members])["bind"]) == ["default/a"]


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        ({"weight": 0}, "spec.weight: must be at least 1"),
        ({"capability": {"memory.deviceclass/g": "1", "g/memory.deviceclass/g": "2"}}, "conflicts with"),
    ],
)
def test_a_bad_queue_is_refused(spec, error):
    done = run_berth("plan", "-f", "-", stdin=as_list([o.queue("q", **spec)]))
    assert done.returncode == 1
    assert error in done.stderr


def test_a_stale_allocation_is_released_and_made_again():
    gone = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["gone"]}]}
    results = [{"request": "gpu", "driver": o.DRIVER, "pool": "gone", "device": "gpu-0"}]
    status = {"allocation": {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [gone]}}}
    result = plan([*cluster_with(1), o.claim("c") | {"status": status}, o.pod("p", claim="c")])
    assert [device["pool"] for entry in result["bind"] for device in entry["devices"]] == ["n1"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"template": "absent"}, "absent"),
        ({"priorityClassName": "absent"}, 'no PriorityClass "absent"'),
        ({"schedulingGates": [{"name": "example.com/hold"}]}, "example.com/hold"),
        ({"workloadRef": {"name": "w"}}, "workloadRef"),
    ],
)
def test_a_pod_that_cannot_start_says_why_and_stops_no_other(fields, cause):
    result = plan([*cluster_with(1), o.pod("bad", **fields), o.pod("good")])
    assert pods(result["bind"]) == ["default/good"]
    assert pods(result["wait"]) == ["default/bad"]
    assert cause in result["wait"][0]["message"]


def test_pods_of_other_schedulers_are_counted_unless_the_config_names_them(tmp_path):
    objects = [o.node("n1"), o.pod("a", schedulerName="other"), o.pod("b", schedulerName="other")]
    assert "2 pending pods of another scheduler (other)" in run_plan(objects).stderr
    config = tmp_path / "berth.yaml"
    config.write_text("schedulerNames: [other]\n")
    assert pods(plan(objects, "--config", config)["bind"]) == ["default/a", "default/b"]


def test_folders_files_and_the_namespace_flag(tmp_path):
    pod = o.pod("p")
    del pod["metadata"]["namespace"]
    (tmp_path / "node.yml").write_text("# A comment\r\n" + json.dumps(o.node("n1")), encoding="utf-16")
    (tmp_path / "pod.json").write_text(json.dumps(pod))
    (tmp_path / "notes.txt").write_text("not: [a manifest")
    assert pods(plan([o.pod("q")], "-f", tmp_path, "-n", "team")["bind"]) == ["default/q", "team/p"]


def test_the_table_is_aligned_and_escapes_control_characters():
    done = run_plan([*cluster_with(1), o.pod("first", template="one"), o.pod("x\x1b[2J", gpus=9)])
    assert done.stdout.splitlines()[:2] == ["START          NODE  DEVICES", f"default/first  n1    {o.DRIVER}: gpu-0"]
    assert "default/x\\x1b[2J" in done.stdout
    assert "\x1b" not in done.stdout
    assert done.stdout.endswith("1 to start, 0 to evict, 1 waiting\n")


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("a: [1\nb: 2\n", ":2: invalid YAML"),
        ("apiVersion: v1\nkind: Node\nmetadata: {name: n1}\nstatus:\n  capacity: {cpu: 4x}\n", ":5: Node n1: status"),
        (None, ": No such file"),
    ],
)
def test_bad_input_fails_with_its_place(tmp_path, text, error):
    path = tmp_path / "bad.yaml"
    if text:
        path.write_text(text)
    done = run_berth("plan", "-f", path)
    assert (done.returncode, done.stdout) == (1, "")
    assert f"{path}{error}" in done.stderr


@pytest.mark.parametrize("args", [[], ["plan"], ["plan", "-f", "-", "-o", "xml"], ["unknown"]])
def test_a_wrong_command_line_exits_with_two(args):
    done = run_berth(*args)
    assert done.returncode == 2
    assert done.stderr


def test_the_kubectl_plugin_is_the_same_program():
    done = subprocess.run([BERTH.with_name("kubectl-berth"), "--version"], text=True, capture_output=True, check=True)
    assert done.stdout == run_berth("--version").stdout
    assert done.stdout.startswith("berth ")
