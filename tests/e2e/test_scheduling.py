"""Pods and gangs are bound, and every object says what became of it."""

from harness import eventually, stays
from harness import objects as o
from observations import annotation, events, status, wait_until_deciding, why


def test_only_its_own_pods_are_bound_each_with_an_event(cluster, scheduler):
    cluster.create(o.node("n"), o.pod("early"), o.pod("foreign", schedulerName="another"))
    wait_until_deciding(scheduler.start())
    cluster.create(o.pod("late", schedulerName="volcano"))

    eventually(cluster.bindings, {"early": "n", "late": "n"})
    expected = [(name, f"Successfully assigned default/{name} to n") for name in ("early", "late")]
    eventually(lambda: events(cluster, "Scheduled"), expected)
    assert not cluster.scheduled_condition("foreign")


def test_a_gang_waits_whole_says_why_and_starts_when_there_is_room(cluster, scheduler):
    cluster.create(o.node("n1", gpus=2), *o.gang("g", 3, gpus=1))
    scheduler.start()

    message = eventually(lambda: why(cluster, "g-2"))
    assert cluster.scheduled_condition("g-2")["status"] == "False"
    eventually(lambda: ("g-2", message) in events(cluster, "FailedScheduling"))
    conditions = eventually(lambda: status(cluster, "PodGroup", "g").get("conditions"))
    assert {each["type"]: each["status"] for each in conditions}["Unschedulable"] == "True"
    assert cluster.bindings() == {}

    cluster.create(o.node("n2", gpus=1))
    eventually(lambda: len(cluster.bindings()), 3)
    assert cluster.scheduled_condition("g-2")["status"] == "True"


def test_the_status_of_groups_and_queues_follows_the_pods(cluster, scheduler):
    cluster.create(o.node("n", gpus=2), o.queue("team"), *o.gang("g", 2, queue="team", gpus=1))
    scheduler.start()
    for pod in eventually(lambda: len(cluster.bindings()) == 2 and cluster.bindings()):
        cluster.run_pod(pod)

    def state():
        group, queue = status(cluster, "PodGroup", "g"), status(cluster, "Queue", "team")
        return (
            group.get("phase"),
            group.get("running"),
            queue.get("running"),
            queue.get("allocated", {}).get(o.PLUGIN_GPU),
        )

    eventually(state, ("Running", 2, 1, "2"))
    for pod in cluster.bindings():
        cluster.finish_pod(pod)
    eventually(state, ("Completed", 0, 0, None))


def test_a_restart_writes_nothing_that_is_already_true(cluster, scheduler):
    cluster.create(o.node("n", gpus=1), *o.gang("big", 2, gpus=1), *o.gang("small", 1, gpus=1))
    first = scheduler.start()
    eventually(lambda: why(cluster, "big-1") and status(cluster, "Queue", "default").get("allocated"))

    def versions():
        kinds = ("Pod", "PodGroup", "Queue", "Event")
        return [each["metadata"]["resourceVersion"] for kind in kinds for each in cluster.items(kind)]

    stays(first.log, first.log())
    assert first.terminate() == 0
    before = versions()
    wait_until_deciding(scheduler.start())
    stays(versions, before)


def test_the_queues_root_and_default_are_kept_in_existence(cluster, scheduler):
    scheduler.start()
    first = eventually(lambda: cluster.find("Queue", "default"))
    assert first["spec"]["parent"] == "root"
    assert cluster.find("Queue", "root")

    cluster.delete("Queue", "default")
    eventually(lambda: (cluster.find("Queue", "default") or first)["metadata"]["uid"] != first["metadata"]["uid"])


def test_a_problem_is_shown_on_the_queue_until_it_is_mended(cluster, scheduler):
    cluster.create(o.queue("orphan", parent="nowhere"))
    scheduler.start()

    problem = eventually(lambda: annotation(cluster, "orphan", "berth.dev/problem"))
    assert "nowhere" in problem
    eventually(lambda: events(cluster, "InvalidQueue"), [("orphan", problem)])

    cluster.create(o.queue("nowhere"))
    eventually(lambda: annotation(cluster, "orphan", "berth.dev/problem"), None)
