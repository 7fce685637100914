"""The life of Volcano Jobs on a real control plane. Many Jobs run side by side in one test, to save time."""

import json
import random
import time

import pytest

from harness import ApiError, eventually, run_berth, stays
from harness import objects as o
from harness.jobs import BATCH, Jobs, command, job, on, task
from observations import events, pod_names, status, wait_for_log, wait_until_deciding, writes_to

PARTITIONS = {"totalPartitions": 2, "partitionSize": 2}


@pytest.fixture
def jobs(cluster):
    cluster.create(o.node("n", gpus=8))
    return Jobs(cluster)


def pods_of(cluster, name):
    return [pod for pod in pod_names(cluster) if pod.startswith(f"{name}-")]


def test_every_event_and_action(cluster, scheduler, jobs):
    two = task("w", 2)
    stuck = task(pod={"nodeSelector": {"is": "nowhere"}})
    submitted = [
        job("whole", two, policies=on("PodFailed", "RestartJob"), maxRetry=2),
        job("task", task("a"), task("w", 2, policies=on("PodFailed", "RestartTask"))),
        job("pod", two, policies=on("PodEvicted", "RestartPod")),
        job("part", task("w", 4, partitionPolicy=PARTITIONS), policies=on("*", "RestartPartition")),
        job("code", two, policies=[{"exitCode": 3, "action": "TerminateJob"}]),
        job("lead", task("a", policies=on("TaskCompleted", "CompleteJob")), task()),
        job("loop", two, policies=[{"events": ["TaskFailed", "PodEvicted"], "action": "AbortJob"}]),
        job("late", two, policies=on("PodFailed", "AbortJob", timeout="1s")),
        job("edit", two, policies=on("JobUpdated", "TerminateJob")),
        job("lost", task("w", 2, pod={"nodeSelector": {"is": "here"}}), policies=on("Unknown", "AbortJob")),
    ]
    cluster.patch("Node", "n", {"metadata": {"labels": {"is": "here"}}})
    cluster.create(*submitted)
    cluster.create(job("wait", task("a"), stuck, minAvailable=1, policies=on("PodPending", "AbortJob", timeout="1s")))
    scheduler.start()
    for each in submitted:
        jobs.reach(each["metadata"]["name"], "Running", running=sum(t["replicas"] for t in each["spec"]["tasks"]))

    for pod in ("whole-w-0", "task-w-0", "part-w-3", "late-w-0"):
        cluster.finish_pod(pod, "Failed")
    cluster.delete("Pod", "pod-w-0")
    jobs.set_container("code-w-0", "Failed", exit_code=3)
    cluster.finish_pod("lead-a-0")
    jobs.set_container("loop-w-0", "Running", restarts=3)
    cluster.patch("VolcanoJob", "edit", {"spec": {"minAvailable": 1}})
    cluster.patch("Node", "n", {"metadata": {"labels": {"is": None}}})
    cluster.delete("Pod", "lost-w-0")

    for name, running in {"whole": 2, "task": 3, "pod": 2, "part": 4}.items():
        jobs.reach(name, "Running", 1, running)
    ends = {"code": "Terminated", "edit": "Terminated", "lead": "Completed"}
    for name, phase in (ends | dict.fromkeys(["loop", "late", "lost", "wait"], "Aborted")).items():
        jobs.reach(name, phase)
    assert jobs.message("code") == "TerminateJob after pod code-w-0 failed with exit code 3"
    assert pods_of(cluster, "code") == ["code-w-0"]
    cluster.finish_pod("whole-w-1", "Failed")
    jobs.reach("whole", "Failed", 2)
    phases = [each["status"] for each in jobs.status("whole")["conditions"]]
    assert phases == ["Pending", "Running", "Restarting", "Pending", "Running", "Restarting", "Failed"]
    again = {name for name, times in jobs.creations().items() if times > 1}
    assert again == {"whole-w-0", "whole-w-1", "task-w-0", "task-w-1", "pod-w-0", "part-w-2", "part-w-3", "lost-w-0"}
    eventually(lambda: [name for name, _ in events(cluster, "JobFailed")], ["whole"])


def test_dependencies_scaling_successes_and_expiry(cluster, scheduler, jobs):
    plain = job("plain", {"replicas": 2, "template": task()["template"]}, ttlSecondsAfterFinished=0)
    cluster.create(
        plain,
        job("chain", task("a"), task("b", 2, dependsOn={"name": ["a"]})),
        job("enough", task("w", 3), minSuccess=1),
        job("scale", task("w", 2), minAvailable=1, plugins={"svc": []}),
    )
    scheduler.start()
    eventually(lambda: "chain-a-0" in cluster.bindings())
    assert pods_of(cluster, "chain") == ["chain-a-0"]
    for name, running in {"plain": 2, "chain": 3, "enough": 3, "scale": 2}.items():
        jobs.reach(name, "Running", running=running)
    assert cluster.get("VolcanoJob", "plain")["spec"] == plain["spec"]
    assert jobs.status("plain")["taskStatusCount"] == {"default0": {"phase": {"Running": 2}}}

    for replicas in (3, 1):
        cluster.patch("VolcanoJob", "scale", {"spec": {"tasks": [task("w", replicas)]}})
        jobs.reach("scale", "Running", running=replicas)
        eventually(lambda: cluster.get("ConfigMap", "scale-svc")["data"]["VC_W_NUM"], str(replicas))

    cluster.finish_pod("enough-w-2")
    jobs.reach("enough", "Completed")
    assert pods_of(cluster, "enough") == ["enough-w-2"]

    # The gang is whole again without the pod that has succeeded and gone.
    cluster.finish_pod("plain-default0-0")
    cluster.delete("Pod", "plain-default0-0")
    cluster.delete("Pod", "plain-default0-1")
    eventually(lambda: "plain-default0-1" in cluster.bindings())
    assert pods_of(cluster, "plain") == ["plain-default0-1"]
    cluster.finish_pod("plain-default0-1")
    eventually(lambda: cluster.find("VolcanoJob", "plain"), None)


def test_commands_abort_and_resume_a_job_and_close_and_open_a_queue(cluster, scheduler, jobs):
    queue, stored = cluster.create(o.queue("q"), job("j", task("w", 2), queue="q", plugins={"svc": []}))
    scheduler.start()
    jobs.reach("j", "Running", running=2)
    cluster.create(command("CloseQueue", queue))
    eventually(lambda: status(cluster, "Queue", "q").get("state"), "Closing")
    cluster.create(command("AbortJob", stored))
    jobs.reach("j", "Aborted")
    eventually(lambda: status(cluster, "Queue", "q")["state"], "Closed")
    eventually(lambda: cluster.items("Pod") + cluster.items("NetworkPolicy"), [])
    (paused,) = cluster.items("PodGroup")
    assert "minResources" not in paused["spec"]

    cluster.create(command("ResumeJob", stored))
    eventually(lambda: 'queue "q" is closed' in jobs.message("j"))
    stranger = stored | {"metadata": {"name": "j", "uid": "an-earlier-job"}}
    elsewhere = command("TerminateJob", stored)
    elsewhere["metadata"]["namespace"] = "kube-system"
    cluster.create(elsewhere, command("AbortJob", stranger), command("ResumeJob", stored), command("OpenQueue", queue))
    jobs.reach("j", "Running", 0, 2)
    assert [each["metadata"]["uid"] for each in cluster.items("PodGroup")] == [paused["metadata"]["uid"]]
    assert cluster.find("Service", "j")
    eventually(lambda: cluster.items("Command"), [])
    eventually(lambda: [name for name, _ in events(cluster, "CommandIgnored")], ["j"])


def test_an_invalid_job_never_half_starts(cluster, scheduler, jobs):
    for refused in (job("j", minAvailable=2), job("j", policies=on("PodFell", "AbortJob")), job("j", task("w", -1))):
        with pytest.raises(ApiError, match="422"):
            cluster.create(refused)
    causes = {
        "cycle": "spec.tasks[0].dependsOn: leads into a cycle",
        "plugin": 'no plugin "nope"',
        "second": "spec.dnsPolicy: Unsupported value",
        "only": "spec.dnsPolicy: Unsupported value",
        "typed": "hostPID",
        "spelt": 'unknown field "spec.nodeSelecter"',
    }
    cluster.create(
        job("cycle", task(dependsOn={"name": ["w"]})),
        job("plugin", plugins={"nope": []}),
        job("second", task("a"), task("b", pod={"dnsPolicy": "Any"}), plugins={"svc": []}),
        job("only", task("w", 3, pod={"dnsPolicy": "Any"})),
        job("typed", task(pod={"hostPID": "yes"})),
        job("spelt", task(pod={"nodeSelecter": {"pool": "a"}})),
        job("early", priorityClassName="soon"),
        job("data", volumes=[{"mountPath": "/data", "volumeClaimName": "soon"}]),
    )
    scheduler.start()
    for name, cause in causes.items():
        jobs.reach(name, "Failed")
        assert cause in jobs.message(name)
    eventually(lambda: "no PriorityClass with name soon" in jobs.message("early"))
    eventually(lambda: "PersistentVolumeClaim soon does not exist" in jobs.message("data"))
    eventually(lambda: [each for each in cluster.items("PodGroup") if "minResources" in each["spec"]], [])
    assert not jobs.creations()
    assert not cluster.find("Service", "second")
    cluster.create(o.priority_class("soon", 1))
    jobs.reach("early", "Running", running=1)


def test_waiting_jobs_make_no_pods_and_no_writes(cluster, scheduler, jobs):
    names = [f"j{index:03}" for index in range(120)]
    cluster.create(o.queue("q", capability={o.PLUGIN_GPU: 2}), job("first", task("w", 2, {"gpus": 1}), queue="q"))
    process = scheduler.start()
    jobs.reach("first", "Running", running=2)
    cluster.create(*(job(name, task("w", 2, {"gpus": 1}), queue="q", plugins={"svc": []}) for name in names))

    def explained():
        states = [each.get("status", {}).get("state", {}) for each in cluster.items("VolcanoJob")]
        return sum("not admitted yet: " in state.get("message", "") for state in states)

    eventually(explained, len(names), timeout=120)
    before = writes_to(cluster, "jobs", "pods", "services", "configmaps")
    process.kill()
    wait_until_deciding(scheduler.start())
    stays(lambda: writes_to(cluster, "jobs", "pods", "services", "configmaps"), before, seconds=2)
    assert pod_names(cluster) == ["first-w-0", "first-w-1"]

    cluster.finish_pod("first-w-0")
    cluster.finish_pod("first-w-1")
    eventually(lambda: len(cluster.bindings()), 4)
    assert len(pod_names(cluster)) == 4


def test_a_job_whose_pods_end_as_they_are_evicted_runs_again(cluster, scheduler, jobs):
    """As under a kubelet: an evicted pod's containers exit, it gets a final phase, and only then it goes."""
    endings = {"killed": "Failed", "saved": "Succeeded"}
    slow = {"gpus": 2, "terminationGracePeriodSeconds": 600}
    cluster.create(o.queue("owner", deserved={o.PLUGIN_GPU: 8}), *(job(name, task("w", 2, slow)) for name in endings))
    scheduler.start()
    for name in endings:
        jobs.reach(name, "Running", running=2)

    cluster.create(job("claimant", task("w", 1, {"gpus": 8}), queue="owner"))
    for name in endings:
        jobs.reach(name, "Pending")
        assert jobs.status(name)["terminating"] == 2
    for name, phase in endings.items():
        group = cluster.get("Pod", f"{name}-w-0")["metadata"]["annotations"][o.GROUP_ANNOTATION]
        for pod in pods_of(cluster, name):
            cluster.finish_pod(pod, phase)
            eventually(lambda group=group, phase=phase: status(cluster, "PodGroup", group).get(phase.lower()), 1)
            cluster.delete("Pod", pod)
    jobs.reach("claimant", "Running", running=1)

    cluster.finish_pod("claimant-w-0")
    for name in endings:
        jobs.reach(name, "Running", running=2)


def test_a_job_is_admitted_by_the_pod_that_would_be_stored(cluster, scheduler, jobs):
    def limits(cpu):
        return {"limits": [{"type": "Container", "defaultRequest": {"cpu": cpu}}]}

    def asked():
        return [each["spec"]["minResources"]["cpu"] for each in cluster.items("PodGroup")]

    vm = {"handler": "vm", "overhead": {"podFixed": {"cpu": "1"}}, "scheduling": {"nodeSelector": {"is": "vm"}}}
    bare = task("w", 2, {"runtimeClassName": "vm"})
    del bare["template"]["spec"]["containers"][0]["resources"]
    cluster.create(o.manifest("node.k8s.io/v1", "RuntimeClass", "vm", **vm))
    cluster.create(o.manifest("v1", "LimitRange", "l", spec=limits("2")), job("j", bare))
    scheduler.start()
    eventually(asked, ["6"])
    eventually(lambda: "not admitted yet: " in jobs.message("j"))
    cluster.patch("LimitRange", "l", {"spec": limits("1")})
    eventually(asked, ["4"])
    assert not pod_names(cluster)
    cluster.patch("Node", "n", {"metadata": {"labels": {"is": "vm"}}})
    jobs.reach("j", "Running", running=2)


def test_a_job_replaces_a_pod_on_a_lost_node_unless_its_volume_has_one_writer(cluster, scheduler, jobs):
    slow = task(pod={"terminationGracePeriodSeconds": 1})
    restarts = {"policies": on("PodEvicted", "RestartJob"), "maxRetry": 1}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    pinned = task(pod={"terminationGracePeriodSeconds": 1, "nodeName": "n"})
    volumes = [{"mountPath": "/data", "volumeClaim": claim}]
    cluster.create(job("plain", slow, **restarts), job("writer", pinned, volumes=volumes, **restarts))
    scheduler.start()
    for name in ("plain", "writer"):
        jobs.reach(name, "Running", running=1)
    cluster.create(o.node("spare"))
    taint = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}
    cluster.patch("Node", "n", {"spec": {"taints": [taint]}})
    for pod in pod_names(cluster):
        cluster.delete("Pod", pod, grace_seconds=None)
    eventually(lambda: cluster.bindings().get("plain-w-0"), "spare")
    jobs.reach("plain", "Running", running=1)
    eventually(lambda: [name for name, _ in events(cluster, "StuckOnLostNode")], ["writer-w-0"])
    jobs.reach("writer", "Restarting")


def test_a_job_says_that_a_finalizer_keeps_its_lost_pod(cluster, scheduler, jobs):
    cluster.create(job("kept", task(pod={"terminationGracePeriodSeconds": 1})))
    scheduler.start()
    jobs.reach("kept", "Running", running=1)
    cluster.patch("Pod", "kept-w-0", {"metadata": {"finalizers": ["example.com/keep"]}})
    cluster.create(o.node("spare"))
    cluster.patch(
        "Node", "n", {"spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}}
    )
    cluster.delete("Pod", "kept-w-0", grace_seconds=None)
    cause = "pod kept-w-0 was deleted, and cannot be replaced until its finalizer example.com/keep is removed"
    eventually(lambda: events(cluster, "StuckOnFinalizer"), [("kept", cause)])
    jobs.reach("kept", "Pending")
    assert jobs.status("kept")["state"]["message"] == cause
    cluster.patch("Pod", "kept-w-0", {"metadata": {"finalizers": None}})
    jobs.reach("kept", "Running", running=1)


def test_killing_berth_makes_no_second_pod_and_counts_no_retry_twice(cluster, scheduler, jobs):
    names = [f"j{index}" for index in range(6)]
    chance = random.Random(6)

    def kill_a_few_times(process):
        for _ in range(3):
            time.sleep(chance.uniform(0, 0.15))
            process.kill()
            process = wait_until_deciding(scheduler.start())
        return process

    process = wait_until_deciding(scheduler.start())
    cluster.create(*(job(name, task("w", 3), policies=on("PodFailed", "RestartJob")) for name in names))
    process = kill_a_few_times(process)
    for name in names:
        jobs.reach(name, "Running", running=3)
    for name in names:
        cluster.finish_pod(f"{name}-w-0", "Failed")
    process = kill_a_few_times(process)
    for name in names:
        jobs.reach(name, "Running", 1, 3)
        cluster.finish_pod(f"{name}-w-0")
        jobs.reach(name, "Running", 1, 2)
    process.kill()
    for name in names:
        cluster.delete("Pod", f"{name}-w-0")
        cluster.finish_pod(f"{name}-w-1")
        cluster.finish_pod(f"{name}-w-2")
    kill_a_few_times(scheduler.start())
    for name in names:
        jobs.reach(name, "Completed", 1)
    assert jobs.creations() == {f"{name}-w-{index}": 2 for name in names for index in range(3)}


def run_as_volcano_would(cluster, manifest):
    """A Job of one task on its second try, with the objects and the status that Volcano's controller gives it."""
    (stored,) = cluster.create(manifest)
    name, uid, (only,) = stored["metadata"]["name"], stored["metadata"]["uid"], stored["spec"]["tasks"]
    owner = {"ownerReferences": [{"apiVersion": BATCH, "kind": "Job", "name": name, "uid": uid, "controller": True}]}
    size = only["replicas"]
    amounts = {"count/pods": size, "pods": size, "cpu": size, "requests.cpu": size, "memory": f"{size}Gi"}
    group = o.pod_group(f"{name}-{uid}", size, minTaskMember={"w": size}, minResources=amounts)
    cluster.create(group | {"metadata": group["metadata"] | owner, "status": {"phase": "Running"}})
    for index in range(size):
        pod = o.pod(f"{name}-w-{index}", group=f"{name}-{uid}", schedulerName="volcano", nodeName="n")
        pod["metadata"] |= owner
        pod["metadata"]["annotations"] |= {"volcano.sh/job-version": "2", "volcano.sh/task-spec": "w"}
        cluster.create(pod)
    progress = {"state": {"phase": "Running"}, "running": size, "minAvailable": size, "version": 2, "retryCount": 1}
    cluster.patch("VolcanoJob", f"{name}/status", {"status": progress})


def test_jobs_are_left_to_volcanos_controller_and_adopted_when_it_stops(cluster, scheduler, jobs):
    controller = o.pod("vc", namespace="kube-system", labels={"app": "volcano-controller"}, schedulerName="other")
    cluster.create(controller, job("new", schedulerName="berth"), job("other", schedulerName="other"))
    cluster.run_pod("vc", "kube-system")
    run_as_volcano_would(cluster, job("old", task("w", 2), policies=on("*", "RestartJob")))
    cluster.create(job("done"))
    done = {"state": {"phase": "Completed", "lastTransitionTime": "2020-01-01T00:00:00Z"}, "succeeded": 1}
    cluster.patch("VolcanoJob", "done/status", {"status": done})
    theirs = jobs.status("old")
    wait_for_log(scheduler.start(), "Volcano's controllers are running")
    stays(lambda: (jobs.status("old"), jobs.status("new")), (theirs, {}))

    cluster.delete("Pod", "vc", "kube-system")
    jobs.reach("new", "Running", running=1)
    eventually(lambda: "controlledResources" in jobs.status("old"))
    assert jobs.state("old") == ("Running", 1, 2)
    assert (jobs.status("done"), jobs.status("other")) == (done, {})
    cluster.finish_pod("old-w-0", "Failed")
    jobs.reach("old", "Running", 2, 2)
    assert jobs.creations() == {"old-w-0": 2, "old-w-1": 2, "new-w-0": 1}


def test_a_job_for_berth_runs_beside_volcanos_scheduler(cluster, scheduler, jobs):
    cluster.create(o.pod("vc", namespace="kube-system", labels={"app": "volcano-scheduler"}, schedulerName="other"))
    cluster.run_pod("vc", "kube-system")
    cluster.create(job("ours", schedulerName="berth"), job("theirs"))
    scheduler.start()
    jobs.reach("ours", "Running", running=1)
    assert (len(cluster.items("PodGroup")), jobs.status("theirs")) == (1, {})


def test_plan_expands_a_job_and_locates_its_mistakes():
    def plan(*objects):
        return run_berth("plan", "-f", "-", "-o", "json", stdin="\n".join(map(json.dumps, objects)))

    gpu = {"template": "one"}
    cluster = [o.device_class(), o.claim_template("one"), *o.gpu_node("n", 3)]
    done = plan(*cluster, job("a", task("w", 2, gpu)), job("b", task("w", 2, gpu)))
    assert (done.returncode, done.stderr) == (0, "")
    decisions = {verdict: [each["pod"] for each in pods] for verdict, pods in json.loads(done.stdout).items()}
    assert decisions["bind"] == ["default/a-w-0", "default/a-w-1"]
    assert decisions["wait"] == ["default/b-w-0", "default/b-w-1"]
    for bad, message in (
        (job("c", minAvailable=2), "spec.minAvailable: is above"),
        (job("c", minAvailble=1), "did you"),
    ):
        done = plan(o.node("n"), bad)
        assert done.returncode == 1
        assert "<stdin>:2: Job c: " in done.stderr and message in done.stderr
