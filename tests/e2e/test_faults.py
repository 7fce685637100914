"""Crashes and pauses of berth, and outages of the control plane, in the middle of work."""

import json
import shutil
import signal
from collections import Counter
from contextlib import closing

import pytest

import backlog
from harness import Scheduler, eventually, path_of, stays
from harness import objects as o
from loopback import Relay
from observations import events, wait_for_log, wait_until_deciding, why

PATIENCE = 120


def test_kill_9_while_binding_leaves_nothing_that_the_next_cannot_finish(cluster, scheduler):
    backlog.create(cluster)
    for _ in range(2):
        backlog.catch_writing(cluster, scheduler).kill()
    scheduler.start()
    backlog.assert_all_that_fits_runs(cluster)


@pytest.mark.parametrize("needed", [1, 32])
def test_kill_9_while_evicting_ends_as_the_plan_would_have(cluster, scheduler, needed):
    """The victim goes whole, whether `owner` needs all of its room or only what the first eviction frees."""
    victim = {"queue": "guests", "gpus": 1, "terminationGracePeriodSeconds": 77}
    cluster.create(
        o.node("n", gpus=32),
        o.queue("guests", deserved={o.PLUGIN_GPU: "0"}),
        o.queue("hosts", deserved={o.PLUGIN_GPU: "32"}),
        *o.gang("victim", 32, nodeName="n", **victim),
        *o.gang("bystander", 2, queue="guests", nodeName="n"),
        *o.gang("owner", 1, queue="hosts", gpus=needed),
    )
    version = cluster.request("GET", f"{path_of('Pod')}?limit=1")["metadata"]["resourceVersion"]
    with closing(cluster.watch(path_of("Pod"), resourceVersion=version)) as changes:
        process = scheduler.start()
        next(each for each in changes if "deletionTimestamp" in each["object"]["metadata"])
        process.kill()

    def replace_victims_and_count():
        leaving = [each["metadata"] for each in cluster.items("Pod") if "deletionTimestamp" in each["metadata"]]
        for name in (each["name"] for each in leaving):
            assert name.startswith("victim")
            cluster.delete("Pod", name)
            cluster.create(o.pod(name, group="victim", **victim))
            replaced[name] += 1
        return Counter(name.split("-")[0] for name in cluster.bindings())

    replaced = Counter()
    replace_victims_and_count()
    first = set(replaced)
    scheduler.start()
    eventually(replace_victims_and_count, {"owner": 1, "bystander": 2}, timeout=PATIENCE)
    stays(replace_victims_and_count, {"owner": 1, "bystander": 2})
    # A gang that is partly running has first call on room, so those that went before the crash may go once more.
    assert len(replaced) == 32 and all(count <= 1 + (name in first) for name, count in replaced.items())


def test_a_paused_leader_writes_nothing_once_its_standby_has_taken_over(cluster, scheduler):
    backlog.create(cluster)
    leader = backlog.catch_writing(cluster, scheduler, leader_elect=True)
    leader.signal(signal.SIGSTOP)
    standby = scheduler.start(leader_elect=True)
    eventually(lambda: "leading" in standby.log(), timeout=PATIENCE)
    backlog.assert_all_that_fits_runs(cluster)

    # Now only the old leader could write, and it has a backlog of stale decisions and a new pod to act on.
    standby.kill()
    cluster.create(o.pod("late"))
    claims, bindings = cluster.items("ResourceClaim"), cluster.bindings()
    leader.signal(signal.SIGCONT)
    assert leader.wait() == 1
    assert "lost lease kube-system/berth" in leader.log()
    assert (cluster.items("ResourceClaim"), cluster.bindings()) == (claims, bindings)


def test_it_outlives_the_api_server(cluster, scheduler):
    backlog.create(cluster)
    process = backlog.catch_writing(cluster, scheduler)
    cluster.restart_apiserver()
    backlog.assert_all_that_fits_runs(cluster)
    eventually(lambda: backlog.announced(cluster), sorted(cluster.bindings()))
    assert process.running


def test_it_outlives_etcd(cluster, scheduler):
    backlog.create(cluster)
    process = backlog.catch_writing(cluster, scheduler)
    cluster.etcd.process.kill()
    stays(lambda: process.running, seconds=2)
    cluster.start_etcd()
    backlog.assert_all_that_fits_runs(cluster)
    eventually(lambda: backlog.announced(cluster), sorted(cluster.bindings()))
    assert process.running


def test_it_follows_a_store_that_is_restored_from_a_backup(new_cluster, tmp_path):
    """A second scheduler starts during the outage, and must not take the Queues for absent."""
    cluster = new_cluster()
    cluster.create(o.node("n", gpus=2), o.queue("q", capability={o.PLUGIN_GPU: "1"}))
    cluster.etcd.process.signal(signal.SIGSTOP)
    shutil.copytree(cluster.etcd.data, tmp_path / "backup")
    cluster.etcd.process.signal(signal.SIGCONT)
    for _ in range(200):
        cluster.etcd.put(b"/filler", b"")
    cluster.create(o.pod("forgotten", queue="q", gpus=1))
    Scheduler(cluster).start()
    eventually(cluster.bindings, {"forgotten": "n"})

    cluster.apiserver.kill()
    cluster.etcd.process.kill()
    shutil.rmtree(cluster.etcd.data)
    shutil.move(tmp_path / "backup", cluster.etcd.data)
    newcomer = Scheduler(cluster).start("--shadow")
    cluster.start_etcd()
    cluster.start_apiserver()
    cluster.create(o.pod("a", queue="q", gpus=1), o.pod("b", queue="q", gpus=1))
    eventually(cluster.bindings, {"a": "n"}, timeout=PATIENCE)
    eventually(lambda: "capability of 1" in why(cluster, "b"))
    assert "does not serve queues" not in wait_until_deciding(newcomer).log()


def test_after_compaction_it_lists_again_and_decides_nothing_on_half_a_list(new_cluster):
    """The first page has a pod that needs room. That the room is free already shows only at the end of the last."""
    cluster = new_cluster(apiserver_flags=["--watch-cache=false"])
    cluster.create(o.priority_class("low", -1), o.priority_class("high", 1), o.node("n", gpus=2))
    cluster.create(o.pod("cheap", gpus=1, nodeName="n", priorityClassName="low"), o.pod("ends", gpus=1, nodeName="n"))
    cluster.create(*(o.pod(f"filler-{index}", schedulerName="nobody") for index in range(500)))
    with closing(Relay(cluster.port)) as relay:
        kubeconfig = cluster.dir / "relayed.kubeconfig"
        kubeconfig.write_text(json.dumps(cluster.kubeconfig_for(server=f"https://127.0.0.1:{relay.port}")))
        process = wait_until_deciding(Scheduler(cluster).start(kubeconfig=kubeconfig))
        relay.cut()
        wait_for_log(process, "will keep trying")
        cluster.delete("Pod", "ends")
        cluster.create(o.pod("arrives", gpus=1, priorityClassName="high"))
        cluster.etcd.compact()
        relay.refusing = False
        eventually(lambda: "arrives" in cluster.bindings(), timeout=PATIENCE)
        assert process.terminate() == 0
    assert (cluster.bindings(), events(cluster, "Evict")) == ({"arrives": "n", "cheap": "n"}, [])
    assert process.log().count("will keep trying") <= 5
