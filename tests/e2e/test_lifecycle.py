"""Starting, leading and stopping. test_faults.py has the crashes."""

import http.client
import re
import socket
from contextlib import closing

import backlog
from harness import eventually, run_berth, stays
from harness import objects as o
from observations import wait_for_log, wait_until_deciding


def probe(process, path):
    port = eventually(lambda: re.search(r"/readyz on http://127\.0\.0\.1:(\d+)", process.log()))[1]
    with closing(http.client.HTTPConnection("127.0.0.1", int(port), timeout=10)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status


def test_it_is_healthy_at_once_and_ready_when_it_may_list_everything(cluster, scheduler):
    cluster.create(o.node("n"), o.pod("p"))
    process = scheduler.start("--as=newcomer")
    wait_for_log(process, "deciding nothing until berth may list pods")
    assert (probe(process, "/healthz"), probe(process, "/readyz"), probe(process, "/other")) == (200, 503, 404)

    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
    user = {"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": "newcomer"}
    cluster.create(o.manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "n", roleRef=role, subjects=[user]))
    eventually(lambda: probe(process, "/readyz"), 200)
    eventually(cluster.bindings, {"p": "n"})


def test_a_bad_file_or_address_stops_it_from_starting(cluster, tmp_path):
    config = tmp_path / "berth.yaml"
    config.write_text("preemption: true\nreclaim: always\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flag, complaint in [
            (f"--config={config}", f"{config}:2: reclaim: "),
            (f"--config={tmp_path / 'absent'}", "No such file"),
            ("--listen=127.0.0.1", "not HOST:PORT"),
            ("--listen=127.0.0.1:70000", "not HOST:PORT"),
            (f"--listen=127.0.0.1:{taken.getsockname()[1]}", "already in use"),
        ]:
            done = run_berth("scheduler", "--kubeconfig", cluster.kubeconfig, flag)
            assert done.returncode == 1
            assert complaint in done.stderr


def test_one_leads_and_hands_over_on_sigterm(cluster, scheduler):
    cluster.create(o.node("n"))
    leader = wait_until_deciding(scheduler.start(leader_elect=True))
    standby = scheduler.start(leader_elect=True)
    eventually(lambda: probe(standby, "/readyz"), 200)
    stays(lambda: "leading" not in standby.log())

    assert leader.terminate() == 0
    cluster.create(o.pod("p"))
    eventually(cluster.bindings, {"p": "n"})
    assert standby.terminate() == 0
    assert not cluster.get("Lease", "berth", "kube-system")["spec"].get("holderIdentity")


def test_it_fails_when_it_loses_the_lease(cluster, scheduler):
    leader = wait_until_deciding(scheduler.start(leader_elect=True))
    cluster.patch("Lease", "berth", {"spec": {"holderIdentity": "usurper"}}, "kube-system")
    assert leader.wait() == 1
    assert "lost lease kube-system/berth: it is now held by usurper; stopping at once" in leader.log()


def test_sigterm_finishes_what_is_begun_and_sends_its_events(cluster, scheduler):
    backlog.create(cluster)
    assert backlog.catch_writing(cluster, scheduler).terminate() == 0
    backlog.assert_only_whole_gangs_hold_devices(cluster)
    assert backlog.announced(cluster) == sorted(cluster.bindings())
