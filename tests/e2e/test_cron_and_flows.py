"""Volcano's CronJob, JobFlow and JobTemplate, and its queue-allocation gate."""

import json
import os
from pathlib import Path

import pytest
import yaml

from harness import CRDS, ROOT, Scheduler, eventually, path_of, run_berth, stays
from harness import objects as o
from harness.jobs import BATCH, Jobs, job, task
from observations import events, status, wait_until_deciding, writes_to
from test_migration import doctor, said, volcano_scheduler_pod

EXAMPLES = ROOT / "examples/jobs"
FLOW = "flow.volcano.sh/v1alpha1"
GATE = "scheduling.volcano.sh/queue-allocation-gate"
VOLCANOS_CRDS = Path(os.environ.get("BERTH_TEST_DATA", "/nonexistent")) / "crds/volcano"
LONG_AGO = "2020-01-01T00:00:00Z"


def cron(name, job_spec=None, **spec):
    defaults = {"schedule": "@yearly", "jobTemplate": {"spec": job_spec or job(name)["spec"]}}
    return o.manifest(BATCH, "CronJob", name, spec=defaults | spec)


def template(name, *tasks, **spec):
    return job(name, *tasks, **spec) | {"apiVersion": FLOW, "kind": "JobTemplate"}


def step(name, *after, **fields):
    return {"name": name, "dependsOn": {"targets": after}, **fields}


def flow(name, *steps, **spec):
    return o.manifest(FLOW, "JobFlow", name, spec={"flows": steps, **spec})


def job_names(cluster):
    return sorted(each["metadata"]["name"] for each in cluster.items("VolcanoJob"))


def phase(cluster, name):
    return status(cluster, "JobFlow", name).get("state", {}).get("phase")


def finish(cluster, *pods, phase="Succeeded"):
    for pod in pods:
        eventually(lambda name=pod: name in cluster.bindings())
        cluster.finish_pod(pod, phase)


def fall_behind(cluster, name):
    cluster.patch("CronJob", f"{name}/status", {"status": {"lastScheduleTime": LONG_AGO}})


def test_the_crds_that_hold_a_job_spec_agree():
    def spec_in(plural):
        (version,) = yaml.safe_load((CRDS / f"{plural}.yaml").read_text())["spec"]["versions"]
        return version["schema"]["openAPIV3Schema"]["properties"]["spec"]

    in_cron = spec_in("cronjobs")["properties"]["jobTemplate"]["properties"]["spec"]
    for spec in (spec_in("jobtemplates"), in_cron):
        assert spec | {"description": ""} == spec_in("jobs") | {"description": ""}


@pytest.mark.parametrize("crds", ["berth", "volcano"])
def test_the_examples_run_and_then_nothing_is_written(request, crds):
    if crds == "berth":
        cluster = request.getfixturevalue("cluster")
    elif VOLCANOS_CRDS.exists():
        cluster = request.getfixturevalue("new_cluster")(install_crds=False)
        cluster.kubectl("create", "--validate=false", "-f", VOLCANOS_CRDS)
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    else:
        pytest.skip("BERTH_TEST_DATA does not have Volcano's CRDs")
    cluster.create(o.node("n", gpus=3))
    cluster.kubectl("create", "--validate=strict", "-f", EXAMPLES / "jobflow.yaml", "-f", EXAMPLES / "cronjob.yaml")
    Scheduler(cluster).start()

    eventually(lambda: status(cluster, "JobTemplate", "prepare"), {"jobDependsOnList": ["pipeline-prepare"]})
    assert job_names(cluster) == ["pipeline-prepare"]
    finish(cluster, "pipeline-prepare-main-0", "pipeline-train-worker-0", "pipeline-train-worker-1")
    eventually(lambda: (phase(cluster, "pipeline"), job_names(cluster)), ("Succeed", []))
    stored = status(cluster, "JobFlow", "pipeline")
    assert stored["completedJobs"] == ["pipeline-prepare", "pipeline-train"]
    assert [each["state"] for each in stored["jobStatusList"]] == ["Completed"] * 2

    fall_behind(cluster, "nightly")
    (active,) = eventually(lambda: status(cluster, "CronJob", "nightly").get("active"))
    due = cluster.get("VolcanoJob", active["name"])["metadata"]["annotations"]["volcano.sh/cronjob-scheduled-timestamp"]
    assert "T02:30:00+0" in due
    finish(cluster, f"{active['name']}-eval-0")
    eventually(lambda: sorted(status(cluster, "CronJob", "nightly")), ["lastScheduleTime", "lastSuccessfulTime"])
    stays(lambda: writes_to(cluster, "cronjobs", "jobflows"), writes_to(cluster, "cronjobs", "jobflows"))


def test_a_step_that_has_expired_is_not_run_again_after_a_restart(cluster, scheduler):
    jobs = Jobs(cluster)
    mine = flow("f", step("a"), step("b"), step("c", "a", "b"))
    mine["metadata"]["annotations"] = {"berth.dev/user": "ann"}
    cluster.create(o.node("n"), template("a", ttlSecondsAfterFinished=0), template("b"), mine)
    process = scheduler.start()
    finish(cluster, "f-a-w-0")
    eventually(lambda: job_names(cluster), ["f-b"])
    process.kill()
    scheduler.start()
    finish(cluster, "f-b-w-0")
    eventually(lambda: status(cluster, "JobFlow", "f").get("completedJobs"), ["f-a", "f-b"])
    assert ("f", "steps wait for their JobTemplates: c") in eventually(lambda: events(cluster, "MissingTemplate"))
    cluster.create(template("c"))
    finish(cluster, "f-c-w-0")
    eventually(lambda: phase(cluster, "f"), "Succeed")
    assert job_names(cluster) == ["f-b", "f-c"]
    assert cluster.get("VolcanoJob", "f-c")["metadata"]["annotations"]["berth.dev/user"] == "ann"
    assert jobs.creations() == {"f-a-w-0": 1, "f-b-w-0": 1, "f-c-w-0": 1}


def test_a_flow_stops_at_a_failure_and_says_what_is_wrong(cluster, scheduler):
    changed = {"name": "w", "template": {"spec": {"containers": [{"name": "main", "args": ["--fast"]}]}}}
    cluster.create(o.node("n"), template("a"), template("b"), job("taken-a"))
    cluster.create(
        flow("fails", step("a", patch={"jobSpec": {"tasks": [changed]}}), step("b", "a")),
        flow("ring", step("a", "b"), step("b", "a")),
        flow("typo", step("a"), step("b", "c")),
        flow("taken", step("a"), step("b", "a")),
    )
    scheduler.start()
    finish(cluster, "taken-a-w-0")
    finish(cluster, "fails-a-w-0", phase="Failed")
    (container,) = cluster.get("Pod", "fails-a-w-0")["spec"]["containers"]
    assert (container["image"], container["args"]) == ("example.com/trainer", ["--fast"])
    eventually(lambda: phase(cluster, "fails"), "Failed")
    eventually(
        lambda: events(cluster, "InvalidSpec") + events(cluster, "FailedCreate"),
        [
            ("ring", "spec.flows[0].dependsOn: leads into a cycle"),
            ("typo", 'spec.flows[1].dependsOn: there is no step "c"'),
            ("taken", "cannot make Job taken-a: another Job has that name"),
        ],
    )
    assert job_names(cluster) == ["fails-a", "taken-a"]


def test_cron_jobs_follow_their_policies_once_volcano_has_gone(cluster, scheduler):
    volcano = volcano_scheduler_pod()
    volcano["metadata"]["labels"]["app"] = "volcano-controller"
    cluster.create(volcano)
    cluster.run_pod("vs", "kube-system")
    for policy in ("Allow", "Forbid", "Replace"):
        (stored,) = cluster.create(cron(policy.lower(), concurrencyPolicy=policy))
        fall_behind(cluster, policy.lower())
        earlier = job(f"{policy.lower()}-earlier")
        owner = {"apiVersion": BATCH, "kind": "CronJob", "name": policy.lower(), "uid": stored["metadata"]["uid"]}
        earlier["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        cluster.create(earlier)
    cluster.create(
        cron("soon", schedule="@every 1s"),
        cron("theirs", job("j", schedulerName="other")["spec"], schedule="@every 1s"),
        cron("schedule", schedule="61 * * * *"),
        cron("zone", timeZone="Paris"),
        cron("tasks", job("j", task(), task())["spec"]),
    )
    assert "CronJob default/allow, CronJob default/forbid" in said(doctor(cluster), "upgrade-cron-and-flows")
    wait_until_deciding(scheduler.start())

    def runs():
        return sorted(name.rstrip("0123456789") for name in job_names(cluster))

    stays(runs, ["allow-earlier", "forbid-earlier", "replace-earlier"])
    cluster.delete("Pod", "vs", "kube-system")
    eventually(lambda: set(runs()), {"allow-", "allow-earlier", "forbid-earlier", "replace-", "soon-"})
    cluster.request("DELETE", path_of("VolcanoJob", "forbid-earlier"))
    eventually(lambda: "forbid-" in runs())
    eventually(
        lambda: events(cluster, "InvalidSpec"),
        [
            ("schedule", 'spec.schedule: the minute "61" is not from 0 to 59'),
            ("tasks", 'spec.jobTemplate: spec.tasks[1].name: an earlier task is called "w"'),
            ("zone", 'spec.timeZone: "Paris" is not a known time zone, such as Europe/Paris'),
        ],
    )
    eventually(lambda: said(doctor(cluster), "upgrade-cron-and-flows"), "")


def gated(name, *more, asks=True, **fields):
    pod = o.pod(name, gpus=1, queue="q", schedulingGates=[{"name": each} for each in (GATE, *more)], **fields)
    pod["metadata"]["annotations"] |= {GATE: "true"} if asks else {}
    return pod


def test_the_queues_gate_is_lifted_once_there_is_quota(cluster, scheduler):
    def state():
        return {
            pod["metadata"]["name"]: (len(pod["spec"].get("schedulingGates", [])), pod["spec"].get("nodeName"))
            for pod in cluster.items("Pod")
        }

    pods = [gated("a"), gated("b"), gated("c"), gated("other", "example.com/gate"), gated("unasked", asks=False)]
    fixed = [o.node("n", gpus=1), o.queue("q", capability={o.PLUGIN_GPU: "2"})]
    plan = run_berth(
        "plan", "-o", "json", "-f", "-", stdin=json.dumps({"kind": "List", "apiVersion": "v1", "items": fixed + pods})
    )
    assert [each["pod"] for each in json.loads(plan.stdout)["bind"]] == ["default/a"]
    cluster.create(*fixed, *pods)
    scheduler.start()
    held = {"other": (2, None), "unasked": (1, None)}
    eventually(state, {"a": (0, "n"), "b": (0, None), "c": (1, None)} | held)
    eventually(lambda: [cluster.scheduled_condition(pod)["reason"] for pod in "bc"], ["Unschedulable", "QuotaExceeded"])
    cluster.finish_pod("a")
    eventually(state, {"a": (0, "n"), "b": (0, "n"), "c": (0, None)} | held)
