"""The ledger of usage, `berth usage` and `berth history`, and the policies for berth.dev/user."""

import csv
import json
import time
from datetime import UTC, datetime, timedelta

import pytest

from harness import eventually, run_berth
from harness import objects as o
from harness.chart import render
from harness.jobs import job
from observations import metric

USER = "berth.dev/user"


def by(user, manifest):
    manifest.setdefault("metadata", {}).setdefault("annotations", {})[USER] = user
    return manifest


def berth(cluster, *words):
    done = run_berth(*words, f"--kubeconfig={cluster.kubeconfig}")
    assert done.returncode == 0, done.stderr
    return done.stdout


def gpu_seconds(cluster, *flags, key="user"):
    rows = json.loads(berth(cluster, "usage", f"--by={key}", "-o", "json", *flags))["usage"]
    return {row[key]: row["gpuHours"] * 3600 for row in rows}


def finished(cluster):
    return {each["name"]: each for each in json.loads(berth(cluster, "history", "-o", "json"))["jobs"]}


def make_tenant(cluster, name):
    cluster.kubectl("create", "-f", "-", stdin=render("--show-only=templates/user-roles.yaml"))
    for role in ("system:aggregate-to-edit", "system:aggregate-to-view", "berth-edit", "berth-view"):
        cluster.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={name}")


def test_usage_is_counted_once_across_a_crash_and_replays(cluster, scheduler, tmp_path):
    formula = '=cmd|"/c calc"!A1,x'
    cluster.create(
        o.node("plugin", gpus=8, labels={"nvidia.com/gpu.product": "NVIDIA-A100"}),
        o.device_class(),
        *o.gpu_node("dra"),
        o.queue("a", weight=3),
        o.queue("b"),
        o.claim("four", o.request(count=4)),
        o.namespace("other"),
    )
    cluster.create(
        *(by("ann", each) for each in o.gang("train", 2, queue="a", gpus=2)),
        *(by("bob", o.pod(name, claim="four", queue="b")) for name in ("first", "second")),
        by(formula, o.pod("odd", gpus=1, queue="b", namespace="other")),
    )
    first = scheduler.start()
    eventually(lambda: len([pod for pod in cluster.items("Pod") if pod["spec"].get("nodeName")]), 5)
    began = time.monotonic()
    eventually(lambda: sum(len(each["spec"]["unfinished"]) for each in cluster.items("UsageRecord", "kube-system")), 4)
    first.kill()

    # These end while berth is down, and their claim goes.
    eventually(lambda: time.monotonic() > began + 8)
    for name in ("first", "second"):
        cluster.finish_pod(name)
    bob_held = time.monotonic() - began
    cluster.patch("ResourceClaim", "four/status", {"status": {"allocation": None, "reservedFor": None}})
    eventually(lambda: time.monotonic() > began + bob_held + 3)
    second = scheduler.start()
    eventually(lambda: set(finished(cluster)), {"first", "second"})
    cluster.finish_pod("train-0")
    cluster.finish_pod("train-1", "Failed")
    cluster.delete("Pod", "odd", "other")
    held = time.monotonic() - began
    eventually(lambda: len(finished(cluster)), 4)

    counted = gpu_seconds(cluster)
    seconds = {"ann": counted["ann"] / 4, "bob": counted["bob"] / 4, formula: counted[formula]}
    assert seconds == pytest.approx({"ann": held, "bob": bob_held, formula: held}, abs=2.5)
    assert gpu_seconds(cluster, key="model").keys() == {"nvidia-a100", "h100"}
    jobs = finished(cluster)
    assert [jobs["train"][key] for key in ("queue", "user", "gpus", "outcome")] == ["a", "ann", 4, "Failed"]
    assert jobs["odd"]["outcome"] == "Stopped"
    assert metric(second, 'berth_gpu_seconds_total{model="nvidia-a100",queue_name="a"}') > 0

    make_tenant(cluster, "ann")
    assert gpu_seconds(cluster, "--as=ann") == {user: counted[user] for user in ("ann", "bob")}
    assert run_berth("usage", "-A", "--as=ann", f"--kubeconfig={cluster.kubeconfig}").returncode == 1

    trace, quotas = tmp_path / "jobs.csv", tmp_path / "quotas.csv"
    trace.write_text(berth(cluster, "history", "-o", "csv", f"--quotas={quotas}"))
    assert {row["user"] for row in csv.DictReader(trace.open())} == {"ann", "bob", f"'{formula}"}
    rows = list(csv.DictReader(quotas.open()))
    assert {queue: sum(int(row["gpus"]) for row in rows if row["vc"] == queue) for queue in "ab"} == {"a": 12, "b": 4}
    assert {row["gpu_model"] for row in rows} == {"nvidia-a100", "h100"}
    replay = run_berth("simulate", f"--jobs={trace}", f"--quotas={quotas}", f"--timeline={tmp_path / 'runs.csv'}")
    assert replay.returncode == 0, replay.stderr
    runs = (tmp_path / "runs.csv").read_text()
    assert all(name in runs for name in ("default/train", "default/first", "default/second", "other/odd"))


def record(namespace, day, version=1):
    usage = [{"queue": "a", "user": namespace, "model": "h100", "gpuMicroseconds": 96 * 3600 * 10**6}]
    days = [{"date": day, "usage": usage, "fairMilliGpus": {"a": 8000}}]
    spec = {"version": version, "namespace": namespace, "number": 1, "until": f"{day}T23:00:00Z", "days": days}
    return o.manifest("berth.dev/v1alpha1", "UsageRecord", f"{namespace}.1", {"namespace": "kube-system"}, spec=spec)


def test_a_report_takes_a_period_and_names_a_bad_one(cluster):
    cluster.create(record("january", "2020-01-31"), record("february", "2020-02-01"))
    report = berth(cluster, "usage", "--since=2020-02", "--until=2020-02", "--by=queue", "-o", "csv")
    assert report == f"queue,gpu_hours,fair_gpu_hours\na,96.0000,{8 * 24 * 29}.0000\n"
    table = berth(cluster, "usage", "--since=2020-01-31", "--until=2020-02-01T00:00:00Z", "--by=day,user")
    assert table.splitlines()[1].split() == ["2020-01-31", "january", "96.00", "192.00", "50%"]
    assert len(table.splitlines()) == 2
    days = json.loads(berth(cluster, "usage", "--until=2020-01", "--by=day", "-o", "json"))["usage"]
    assert [each["day"] for each in days] == ["2020-01-31"]
    assert gpu_seconds(cluster) == {}
    for flag, cause in {"--since=01/02/2020": "is not a day", "--by=team": '"team" is not one of'}.items():
        done = run_berth("usage", flag)
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_a_later_format_is_left_alone_and_old_records_go(cluster, scheduler):
    yesterday = (datetime.now(UTC) - timedelta(days=1)).date().isoformat()
    later, _ = cluster.create(record("default", yesterday, version=2), record("gone", "2020-01-31"))
    cluster.create(o.node("n", gpus=2), o.namespace("other"), o.pod("p", gpus=1), o.pod("q", gpus=1, namespace="other"))
    process = scheduler.start()
    eventually(lambda: [each["metadata"]["name"] for each in cluster.items("UsageRecord", "other")], ["other.1"])
    eventually(lambda: cluster.find("UsageRecord", "gone.1", "kube-system") is None)
    assert cluster.get("UsageRecord", "default.1", "kube-system") == later
    assert "this berth reads format 1, not 2" in process.log()


def workloads(user):
    """Workloads of several kinds, which name the user in their pods alone."""
    spec = {"containers": [{"name": "main", "image": "i"}]}
    metadata = {"labels": {"app": "a"}, **({"annotations": {USER: user}} if user else {})}
    template = {"metadata": metadata, "spec": spec}
    once = {"metadata": metadata, "spec": spec | {"restartPolicy": "Never"}}
    flows = "flow.volcano.sh/v1alpha1"
    volcano = job("train")
    volcano["spec"]["tasks"][0]["template"]["metadata"] = metadata
    return [
        o.manifest("v1", "Pod", "p", metadata, spec=spec),
        o.manifest(
            "apps/v1", "Deployment", "d", spec={"selector": {"matchLabels": {"app": "a"}}, "template": template}
        ),
        o.manifest(
            "batch/v1", "CronJob", "c", spec={"schedule": "@daily", "jobTemplate": {"spec": {"template": once}}}
        ),
        volcano,
        volcano | {"kind": "CronJob", "spec": {"schedule": "@daily", "jobTemplate": {"spec": volcano["spec"]}}},
        volcano | {"apiVersion": flows, "kind": "JobTemplate"},
        o.manifest(flows, "JobFlow", "f", spec={"flows": [{"name": "a", "patch": {"jobSpec": volcano["spec"]}}]}),
    ]


def test_a_person_is_stamped_and_cannot_give_anothers_name(new_cluster):
    version = "admissionregistration.k8s.io/v1beta1"
    cluster = new_cluster(feature_gates={"MutatingAdmissionPolicy": True}, runtime_config={version: True})
    policies = render("--show-only=templates/tenant-policies.yaml", f"--api-versions={version}/MutatingAdmissionPolicy")
    cluster.kubectl("create", "-f", "-", stdin=policies)
    make_tenant(cluster, "ann")

    def submit(manifest, *flags):
        """The object as it would be stored, or the refusal."""
        try:
            words = ("create", "--dry-run=server", "--validate=false", "-o", "json", "-f", "-", *flags)
            return cluster.kubectl(*words, stdin=json.dumps(manifest))
        except AssertionError as error:
            return str(error)

    refusal, stamp = "must be your own name, ann", f'"{USER}": "ann"'
    for nobodys, own, bobs in zip(workloads(None), workloads("ann"), workloads("bob"), strict=True):
        eventually(lambda each=bobs: refusal in submit(each, "--as=ann"))
        eventually(lambda each=nobodys: submit(each, "--as=ann").count(stamp), 1)
        assert submit(own, "--as=ann").count(stamp) == 1
        assert json.loads(submit(bobs))["kind"] == bobs["kind"]

    cluster.create(by("bob", o.pod("bobs")))
    cluster.kubectl("label", "pod", "bobs", "seen=yes", "--as=ann")
    with pytest.raises(AssertionError, match=refusal):
        cluster.kubectl("annotate", "pod", "bobs", f"{USER}=cat", "--overwrite", "--as=ann")
