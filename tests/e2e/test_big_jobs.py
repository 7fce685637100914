"""Bookings, moves, notice and recovery on a real control plane, and what the commands say of them."""

import json
import sys
import time

from harness import ROOT, eventually, path_of, run_berth, stays
from harness import objects as o
from harness.jobs import Jobs, job, on, task
from harness.ray import RAY, install_ray_crds, ray_cluster_spec
from observations import events, status, wait_for_log, wait_until_deciding
from test_admission import groups
from test_admission import job as suspended_job
from test_doctor_upgrade import annotated, listed
from test_migration import doctor
from test_why import berth, offline

GPU = o.PLUGIN_GPU
EXAMPLES = ROOT / "examples"
MOVABLE = {"berth.dev/movable": "true"}
NOTICE = {"berth.dev/eviction-notice": "5m"}


def after(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + seconds))


def reservation(name, start, end, **spec):
    window = {"nodeSelector": {"matchLabels": {}}, "start": start, "end": end}
    return o.manifest("berth.dev/v1alpha1", "Reservation", name, spec=window | spec)


def booked(cluster, name):
    """The phase, the nodes and the conditions that hold."""
    found = status(cluster, "Reservation", name)
    holding = [each["type"] for each in found.get("conditions", []) if each["status"] == "True"]
    return found.get("phase"), found.get("nodes", []), holding


def evict_at(cluster, pod):
    return cluster.get("Pod", pod)["metadata"].get("annotations", {}).get("berth.dev/evict-at")


def from_files(*args, objects):
    done = run_berth(*args, "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    assert done.returncode == 0, done.stderr
    return done


def plan(*objects):
    return json.loads(from_files("plan", "-o", "json", objects=objects).stdout)


def fragments(annotations):
    """Only the pod on n1 can make way for `big`, by moving to n0."""
    small = [o.pod("large", gpus=5, nodeName="n0"), annotated(o.pod("small", gpus=3, nodeName="n1"), annotations)]
    return [o.node("n0", gpus=8), o.node("n1", gpus=8), *small, o.pod("big", gpus=8)]


def test_reservations_show_their_nodes_and_their_conflicts(cluster, scheduler):
    cluster.create(o.node("gpu-node-0"), o.node("gpu-node-1"), o.queue("research"), o.queue("other"))
    cluster.kubectl("create", "--validate=strict", "-f", EXAMPLES / "bookings" / "reservations.yaml")
    first = scheduler.start()
    eventually(lambda: booked(cluster, "firmware"), ("Pending", ["gpu-node-0"], ["Ready"]))
    eventually(lambda: booked(cluster, "deadline"), ("Pending", ["gpu-node-1"], ["Ready"]))

    cluster.create(reservation("late", "2030-03-05T10:00:00Z", "2030-03-05T11:00:00Z", queues=["other"], nodes=1))
    eventually(lambda: booked(cluster, "late"), ("Pending", [], ["Conflict"]))
    ((name, message),) = eventually(lambda: events(cluster, "ReservationConflict"))
    assert name == "late" and "deadline, firmware" in message
    heading, row = cluster.kubectl("get", "reservations.berth.dev", "late").splitlines()
    assert (heading.split()[1:4], row.split()[1:4]) == (["PHASE", "READY", "CONFLICT"], ["Pending", "False", "True"])

    stored = cluster.items("Reservation")
    first.kill()
    wait_until_deciding(scheduler.start())
    stays(lambda: cluster.items("Reservation"), stored)
    cluster.delete("Reservation", "deadline")
    eventually(lambda: booked(cluster, "late"), ("Pending", ["gpu-node-1"], ["Ready"]))


def test_a_booking_empties_its_node_and_gives_it_back(cluster, scheduler):
    cluster.create(o.node("n", gpus=1), o.pod("old", gpus=1))
    scheduler.start()
    eventually(cluster.bindings, {"old": "n"})
    cluster.create(reservation("down", after(3600), after(7200)))
    eventually(lambda: booked(cluster, "down"), ("Pending", ["n"], ["Ready"]))
    assert not evict_at(cluster, "old")

    start = after(300)
    cluster.patch("Reservation", "down", {"spec": {"start": start}})
    eventually(lambda: evict_at(cluster, "old"), start)
    cluster.patch("Reservation", "down", {"spec": {"start": after(-60)}})
    eventually(lambda: booked(cluster, "down"), ("Active", ["n"], ["Ready"]))
    assert eventually(lambda: events(cluster, "Evict"))[0][1].startswith("Booked: ")

    cluster.create(o.pod("new", gpus=1))
    eventually(lambda: "maintenance" in cluster.scheduled_condition("new").get("message", ""))
    cluster.patch("Reservation", "down", {"spec": {"end": after(2)}})
    eventually(lambda: booked(cluster, "down"), ("Ended", ["n"], []))
    eventually(cluster.bindings, {"new": "n"})


def test_the_training_loop_saves_on_notice_and_resumes(cluster, scheduler, tmp_path):
    cluster.kubectl("create", "--validate=strict", "-f", EXAMPLES / "notice" / "job.yaml")
    template = cluster.get("Job", "train")["spec"]["template"]
    pod = annotated(o.pod("train", gpus=1), template["metadata"]["annotations"])
    cluster.create(o.node("n", gpus=1), o.priority_class("urgent", 100), pod)
    scheduler.start()
    eventually(cluster.bindings, {"train": "n"})
    cluster.run_pod("train")

    # What a kubelet would mount.
    token = cluster.request("POST", path_of("ServiceAccount", "train/token"), {"spec": {}})["status"]["token"]
    files = {"token": token, "namespace": "default", "ca.crt": cluster.ca_file.read_text(), "evict-at": ""}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    environment = {
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(cluster.port),
        "POD_NAME": "train",
        "ACCOUNT_DIR": str(tmp_path),
        "EVICT_AT_FILE": str(tmp_path / "evict-at"),
        "CHECKPOINT_FILE": str(tmp_path / "state.json"),
    }
    command = [sys.executable, EXAMPLES / "notice" / "train.py"]
    loop = cluster.spawn("train", command, environment)
    wait_for_log(loop, "starting at step 0")

    cluster.create(o.pod("urgent", gpus=1, priorityClassName="urgent"))
    due = eventually(lambda: evict_at(cluster, "train"))
    assert due > after(240)
    stays(cluster.bindings, {"train": "n"})
    (tmp_path / "evict-at").write_text(due)
    eventually(cluster.bindings, {"urgent": "n"})
    loop.kill()

    step = json.loads((tmp_path / "state.json").read_text())["step"]
    assert step > 0
    (tmp_path / "evict-at").write_text("")
    wait_for_log(cluster.spawn("train", command, environment), f"starting at step {step}\n")


def test_a_jobs_restart_leaves_its_pods_their_notice_and_costs_no_retry(cluster, scheduler):
    jobs = Jobs(cluster)
    train = job("train", task(replicas=2, pod={"gpus": 1}), policies=on("PodEvicted", "RestartJob"))
    cluster.create(o.node("n", gpus=2), o.priority_class("urgent", 100), annotated(train, NOTICE))
    scheduler.start()
    jobs.reach("train", "Running", running=2)
    cluster.create(o.pod("urgent", gpus=2, priorityClassName="urgent"))
    eventually(lambda: evict_at(cluster, "train-w-0") and evict_at(cluster, "train-w-1"))

    def save(pod):
        cluster.patch("Pod", pod, {"metadata": {"annotations": {"berth.dev/checkpointed-at": after(0)}}})

    save("train-w-0")
    stays(lambda: cluster.bindings().get("train-w-1"), "n", seconds=2)
    save("train-w-1")
    eventually(cluster.bindings, {"urgent": "n"})
    cluster.delete("Pod", "urgent")
    jobs.reach("train", "Running", retries=0, running=2)


def test_workloads_pass_their_consent_and_their_user_to_their_group(cluster, scheduler):
    notes = MOVABLE | NOTICE | {"berth.dev/user": "ann"}
    cluster.create(o.queue("q"), annotated(job("volcano"), notes), annotated(suspended_job("batch"), notes))
    install_ray_crds(cluster)
    ray = o.manifest(RAY, "RayCluster", "ray", spec=ray_cluster_spec() | {"suspend": True})
    cluster.create(annotated(ray, notes | {o.QUEUE_ANNOTATION: "q"}))
    scheduler.start()
    eventually(lambda: len(groups(cluster)), 3)
    for name, group in groups(cluster).items():
        assert notes.items() <= group["metadata"]["annotations"].items(), name


def test_a_gang_that_loses_a_node_restarts_on_the_other_and_a_borrowers(cluster, scheduler):
    jobs = Jobs(cluster)
    scheduler.start()
    cluster.kubectl("create", "--validate=strict", "-f", EXAMPLES / "recovery" / "1-gang.yaml")
    jobs.reach("llm", "Running", running=2)
    cluster.kubectl("create", "--validate=strict", "-f", EXAMPLES / "recovery" / "2-borrower.yaml")
    jobs.reach("guest", "Running", running=1)
    before = cluster.bindings()
    lost = before["llm-worker-0"]
    cluster.patch(
        "Node", lost, {"spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}}
    )
    cluster.patch("Node", f"{lost}/status", {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})
    cluster.patch(
        "Pod", "llm-worker-0/status", {"status": {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}}
    )
    cluster.delete("Pod", "llm-worker-0")

    def nodes_of_the_gang():
        for pod in cluster.items("Pod"):
            if "deletionTimestamp" in pod["metadata"]:
                cluster.delete("Pod", pod["metadata"]["name"])
        return {node for pod, node in cluster.bindings().items() if pod.startswith("llm")}

    eventually(nodes_of_the_gang, set(before.values()) - {lost})
    jobs.reach("llm", "Running", retries=0, running=2)


def test_a_node_on_which_jobs_keep_failing_says_so(cluster, scheduler):
    cluster.create(o.node("n", gpus=1))
    scheduler.start()
    for name in ("first", "second", "third"):
        cluster.create(o.pod(name, gpus=1))
        eventually(lambda name=name: name in cluster.bindings())
        cluster.patch("Pod", f"{name}/status", {"status": {"phase": "Running", "startTime": after(2)}})
        cluster.finish_pod(name, "Failed")
    assert [name for name, _ in eventually(lambda: events(cluster, "NodeAvoided"))] == ["n"]
    assert "NodeAvoided" in cluster.kubectl("describe", "node", "n")
    assert json.loads(berth(cluster, "why", "pod/third", "-o", "json"))["avoidedNodes"] == ["n"]
    assert "jobs keep failing on n" in berth(cluster, "why", "pod/third")


def test_the_commands_know_the_past(cluster, scheduler):
    team = annotated(o.queue("team", deserved={GPU: "4000"}), {"berth.dev/monthly-gpu-hours": "1"})
    cluster.create(o.node("n", gpus=4000), team, o.pod("past", gpus=4000, queue="team"))
    running = scheduler.start()
    eventually(cluster.bindings, {"past": "n"})
    cluster.run_pod("past")
    stays(cluster.bindings, {"past": "n"}, seconds=2)
    cluster.finish_pod("past")
    eventually(lambda: "past" in berth(cluster, "history", "-o", "csv"), timeout=90)
    running.kill()
    cluster.delete("Pod", "past")
    cluster.create(o.pod("now", gpus=4000, queue="team", nodeName="n"))
    cluster.create(*(o.pod(name, gpus=4000, queue="team") for name in ("a", "b")))

    answer = json.loads(berth(cluster, "why", "pod/b", "-o", "json"))
    assert (answer["order"]["lengthKind"], answer["estimateKind"], answer["onlyBorrows"]) == ("learnt", "learnt", True)
    assert "no GPU-hours left this month" in berth(cluster, "why", "pod/b")
    queues = json.loads(berth(cluster, "queues", "-o", "json"))["queues"]
    assert [each["name"] for each in queues if each["onlyBorrows"]] == ["team"]
    assert "monthly budget spent" in berth(cluster, "queues")
    (spent,) = [each for each in queues if each["onlyBorrows"]]
    assert (spent["deserved"][GPU], spent["borrowed"][GPU]) == ("0", "4k")
    (row,) = json.loads(berth(cluster, "usage", "--by=queue", "-o", "json"))["usage"]
    assert row["fairGpuHours"] >= row["gpuHours"] > 1


def test_why_explains_a_place_in_line():
    def declared(pod, user, length):
        return annotated(pod, {"berth.dev/user": user, "berth.dev/running-estimate": length})

    running = declared(o.pod("running", gpus=8, nodeName="n"), "ann", "1h")
    objects = [o.node("n", gpus=8), running, declared(o.pod("a", gpus=8), "ann", "2h")]
    objects.append(declared(o.pod("b", gpus=8), "bob", "3h"))
    answer = offline("pod/a", *objects)
    assert (answer["user"], answer["line"]["place"], answer["estimateKind"]) == ("ann", 2, "declared")
    assert {"heldGpus": 8, "expectedSeconds": 7200, "lengthKind": "declared"}.items() <= answer["order"].items()
    text = from_files("why", "pod/a", objects=objects).stdout
    assert "user ann holds 8 GPUs" in text and "2h0m (declared)" in text and "from declared run times" in text


def test_why_says_who_would_have_to_agree_to_a_move():
    (move,) = offline("pod/big", *fragments({"berth.dev/user": "ann"}))["moves"]
    assert (move["user"], move["from"], move["to"], move["movable"]) == ("ann", ["n1"], ["n0"], False)
    text = from_files("why", "pod/big", objects=fragments({"berth.dev/user": "ann"})).stdout
    assert "small moves from n1 to n0" in text and "user ann (queue default) would have to agree" in text
    assert "that work is movable" in from_files("why", "pod/big", objects=fragments(MOVABLE)).stdout


def test_plan_shows_moves_and_their_new_nodes():
    def moves(entries):
        return [(each["pod"], each["reason"], each["to"]) for each in entries]

    moved = [("default/small", "Moved", "n0")]
    assert "later" not in plan(*fragments({}))
    fresh = plan(*fragments(MOVABLE))
    assert (fresh["evict"], moves(fresh["later"])) == ([], moved)
    assert after(540) < fresh["later"][0]["by"] <= after(600)
    with_notice = plan(*fragments(MOVABLE | NOTICE))
    assert moves(with_notice["later"]) == moved and with_notice["later"][0]["by"] > after(840)

    *rest, big = fragments(MOVABLE)
    big["metadata"]["creationTimestamp"] = after(-3600)
    assert moves(plan(*rest, big)["evict"]) == moved
    assert "Moved to n0" in from_files("plan", objects=[*rest, big]).stdout


def test_plan_finds_the_new_node_of_a_pod_with_a_claim():
    def holding(name, node, count):
        claim = o.claim(name, o.request(count))
        claim["metadata"]["ownerReferences"] = [
            {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": name, "controller": True}
        ]
        results = [{"request": "gpu", "driver": o.DRIVER, "pool": node, "device": f"gpu-{i}"} for i in range(count)]
        claim["status"] = {
            "allocation": {"devices": {"results": results}},
            "reservedFor": [{"resource": "pods", "name": name, "uid": name}],
        }
        pod = annotated(o.pod(name, claim=name, nodeName=node), MOVABLE)
        pod["metadata"]["uid"] = name
        return [claim, pod]

    cluster = [
        o.device_class(),
        *o.gpu_node("n0"),
        *o.gpu_node("n1"),
        *holding("large", "n0", 5),
        *holding("small", "n1", 3),
    ]
    (later,) = plan(*cluster, o.claim("big", o.request(8)), o.pod("big", claim="big"))["later"]
    assert (later["pod"], later["to"]) == ("default/small", "n0")


def test_plan_shows_evictions_that_wait_for_notice_or_a_booking():
    node, low = o.node("n", gpus=1), o.pod("low", gpus=1, nodeName="n")
    (later,) = plan(node, low, reservation("down", start := after(300), after(900)))["later"]
    assert (later["reason"], later["by"]) == ("Booked", start)
    active = plan(node, low, o.pod("new"), reservation("down", after(-60), after(900)))
    assert (active["bind"], active["evict"][0]["reason"]) == ([], "Booked")
    short = from_files("plan", objects=[node, reservation("two", after(60), after(900), nodes=2)])
    assert "Reservation two: it has 1 of its 2 nodes" in short.stderr

    urgent = [o.priority_class("urgent", 100), o.pod("urgent", gpus=1, priorityClassName="urgent")]
    planned = plan(node, annotated(low, NOTICE), *urgent)
    assert (planned["evict"], [(each["pod"], each["reason"]) for each in planned["later"]]) == (
        [],
        [("default/low", "Preempted")],
    )


def test_plan_evicts_for_a_booking_only_what_the_scheduler_would():
    busy = [o.node("n0", gpus=1), o.node("n1", gpus=1), o.pod("low", gpus=1, nodeName="n0")]
    now = (after(-60), after(900))
    assert plan(*busy, reservation("one", *now, nodes=1))["evict"] == []
    invalid = reservation("r", *now, nodeSelector={"matchExpressions": [{"key": "rack", "operator": "NotIn"}]})
    invalid["metadata"]["resourceVersion"] = "1"
    for void, cause in [
        (invalid, 'spec.nodeSelector: label "rack": values must be given for In and NotIn'),
        (reservation("r", *now, queues=["taem"]), 'spec.queues: there is no queue "taem"'),
    ]:
        done = from_files("plan", "-o", "json", objects=[*busy, void])
        assert json.loads(done.stdout)["evict"] == []
        assert f"Reservation r: {cause}, so nothing is booked" in done.stderr


def test_simulate_keeps_a_job_out_of_a_booking():
    times = {"berth.dev/duration": "2h", "berth.dev/running-estimate": "2h"}
    objects = [o.node("n", gpus=1), annotated(o.pod("train", gpus=1), times)]
    objects.append(reservation("down", "2030-01-01T01:00:00Z", "2030-01-01T03:00:00Z"))
    assert '"maxWaitSeconds": 10800' in from_files("simulate", "-o", "json", objects=objects).stdout


def test_doctor_lists_the_borrowers_that_could_be_rebalanced(cluster):
    cluster.create(*(o.queue(name, deserved={GPU: "2"}) for name in ("a", "b", "c")))
    for name, queue, hours in (("old", "a", 5), ("young", "a", 3), ("owner", "c", 5)):
        cluster.create(o.pod(name, gpus=2, queue=queue, nodeName="n"))
        cluster.patch("Pod", f"{name}/status", {"status": {"phase": "Running", "startTime": after(-3600 * hours)}})
    cluster.create(o.pod("own", gpus=2, queue="a"), o.pod("within", gpus=2, queue="b"))
    assert listed(doctor(cluster), "rebalancing") == []
    cluster.create(o.pod("beyond", gpus=2, queue="b"))
    assert listed(doctor(cluster), "rebalancing") == ["default/old (queue a)"]
