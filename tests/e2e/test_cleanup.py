"""Clean-up of Ray clusters. No KubeRay runs: the tests write what it would, and play the dashboards."""

import base64
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import eventually, stays
from harness import objects as o
from harness.ray import install_ray_crds, ray_cluster_spec
from observations import events, metric, wait_for_log

FINISH = "berth.dev/cleanup-after-finish"
IDLE = "berth.dev/cleanup-after-idle"
QUICK = {"cleanup": {"pollEvery": "200ms", "notice": "1s"}}


def listed(*entries):
    counts = dict.fromkeys(("total", "num_after_truncation", "num_filtered"), len(entries))
    return {"result": True, "data": {"result": counts | {"result": entries}}}


def using(gpus):
    return {"result": True, "data": {"clusterStatus": {"loadMetricsReport": {"usage": {"GPU": [gpus, 8.0]}}}}}


class Dashboard(ThreadingHTTPServer):
    """Answers as an idle Ray 2.54 does, except for the paths in `answers`. `endless` is "silence" or "data"."""

    def __init__(self, activity="INACTIVE", answers=None, code=200, token=None, endless=None):
        self.code, self.token, self.endless = code, token, endless
        self.answers = {
            "/api/component_activities": {"driver": {"is_active": activity}},
            "/api/jobs/": [],
            "/api/cluster_status": using(0.0),
            **{f"/api/v0/{each}": listed() for each in ("actors", "tasks", "placement_groups")},
            **(answers or {}),
        }
        super().__init__(("127.0.0.1", 0), DashboardHandler)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()


class DashboardHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if server.endless:
            self.go_on_until_cut_off()
            return
        answer = server.answers.get(self.path.split("?")[0])
        allowed = server.token is None or self.headers["Authorization"] == f"Bearer {server.token}"
        body = json.dumps(answer).encode()
        self.send_response(401 if not allowed else 404 if answer is None else server.code)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def go_on_until_cut_off(self):
        self.send_response(self.server.code)
        self.end_headers()
        with suppress(ConnectionError):
            while self.server.endless == "data":
                self.wfile.write(b" " * 65536)
            self.rfile.read()

    def log_message(self, *_):
        pass


@pytest.fixture
def dashboard():
    started = []

    def start(**behaviour):
        started.append(Dashboard(**behaviour))
        return started[-1]

    yield start
    for each in started:
        each.shutdown()
        each.server_close()


@pytest.fixture(autouse=True)
def _ray(cluster):
    install_ray_crds(cluster)


def owned_by(owner):
    fields = {key: owner[key] for key in ("apiVersion", "kind")} | {
        key: owner["metadata"][key] for key in ("name", "uid")
    }
    return {"ownerReferences": [fields | {"controller": True}]}


def ray_cluster(cluster, name, metadata=None, board=None, **spec):
    (made,) = cluster.create(o.manifest("ray.io/v1", "RayCluster", name, metadata, spec=ray_cluster_spec() | spec))
    if board:
        status = {"head": {"podIP": "127.0.0.1"}, "endpoints": {"dashboard": str(board.server_port)}}
        cluster.patch("RayCluster", f"{name}/status", {"status": status}, made["metadata"]["namespace"])
    return made


def ray_job(cluster, name, state, metadata=None, **spec):
    (made,) = cluster.create(o.manifest("ray.io/v1", "RayJob", name, metadata, spec=spec))
    cluster.patch("RayJob", f"{name}/status", {"status": {"jobDeploymentStatus": state, "jobStatus": "FAILED"}})
    return made


def clusters(cluster):
    return {each["metadata"]["name"] for each in cluster.items("RayCluster")}


def clock(cluster, name):
    return json.loads(
        cluster.get("RayCluster", name)["metadata"].get("annotations", {}).get("berth.dev/idle-clock", "{}")
    )


def test_the_cluster_of_a_finished_job_goes_with_all_that_it_owns(cluster, scheduler):
    cluster.create(o.queue("org") | {"metadata": {"name": "org", "annotations": {FINISH: "1s"}}})
    cluster.create(o.queue("team", parent="org"), o.queue("other"))
    in_team = {"labels": {"volcano.sh/queue-name": "team"}}
    made = {}
    for name, state, metadata in [
        ("complete", "Complete", in_team),
        ("failed", "Failed", in_team),
        ("retrying", "Retrying", in_team),
        ("running", "Running", in_team),
        ("lent", "Complete", in_team),
        ("opted-out", "Complete", in_team | {"annotations": {"berth.dev/cleanup": "off"}}),
        ("dry", "Complete", in_team | {"annotations": {"berth.dev/cleanup": "dryRun"}}),
        ("misspelt", "Complete", in_team | {"annotations": {FINISH: "soon"}}),
        ("elsewhere", "Complete", {"labels": {"volcano.sh/queue-name": "other"}}),
    ]:
        made[name] = ray_cluster(cluster, name, owned_by(ray_job(cluster, name, state, metadata)))
    ray_cluster(cluster, "shared", in_team)
    ray_job(cluster, "visitor", "Complete", in_team, clusterSelector={"ray.io/cluster": "shared"})
    ray_job(cluster, "borrower", "Running", clusterSelector={"ray.io/cluster": "lent"})
    worker = o.pod("worker", gpus=4, nodeName="n")
    worker["metadata"] |= owned_by(made["complete"])
    cluster.create(o.node("n", gpus=8), worker)
    cluster.start_controller_manager()
    process = scheduler.start(config=QUICK)

    kept = {"retrying", "running", "lent", "opted-out", "dry", "misspelt", "elsewhere", "shared"}
    eventually(lambda: clusters(cluster), kept)
    eventually(lambda: cluster.items("Pod"), [], timeout=60)
    assert {name for name, _ in events(cluster, "CleanupScheduled")} == {"complete", "failed", "dry"}
    assert "will be deleted at 20" in dict(events(cluster, "CleanupScheduled"))["complete"]
    assert {name for name, _ in events(cluster, "WouldCleanUp")} == {"dry"}
    assert FINISH in dict(events(cluster, "InvalidCleanup"))["misspelt"]
    assert metric(process, 'berth_cleanup_gpus_released_total{cause="finished",dry_run="false"}') == 4
    assert clusters(cluster) == kept

    cluster.delete("RayJob", "borrower")
    eventually(lambda: clusters(cluster), kept - {"lent"})


def test_only_a_cluster_that_says_it_is_idle_is_ended(cluster, scheduler, dashboard):
    cluster.patch("Namespace", "default", {"metadata": {"annotations": {IDLE: "1s"}}})
    kept = {
        "active": dashboard(activity="ACTIVE"),
        "confused": dashboard(activity="ERROR"),
        "queued": dashboard(answers={"/api/jobs/": [{"status": "PENDING"}]}),
        "detached-actor": dashboard(answers={"/api/v0/actors": listed({"state": "ALIVE"})}),
        "gpu-in-use": dashboard(answers={"/api/cluster_status": using(1.0)}),
        "no-state-api": dashboard(answers={"/api/v0/tasks": None}),
        "endless": dashboard(endless="data"),
        "failing": dashboard(code=500),
        "no-address": None,
    }
    for name, board in (kept | {"idle": dashboard()}).items():
        ray_cluster(cluster, name, board=board)
    service = {"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {"name": "s", "uid": "1"}}
    ray_cluster(cluster, "served", owned_by(service), dashboard())
    token = {"auth_token": base64.b64encode(b"sesame").decode()}
    long_name = "ab-" + "7" * 50
    for name, secret, auth, owned in [
        ("guarded", "guarded", {}, True),
        (long_name, "r" + "7" * 49, {}, True),
        ("own-secret", "shared-token", {"secretName": "shared-token"}, False),
        ("anothers-token", "anothers-token", {}, False),
    ]:
        made = ray_cluster(cluster, name, board=dashboard(token="sesame"), authOptions={"mode": "token"} | auth)
        cluster.create(o.manifest("v1", "Secret", secret, owned_by(made) if owned else {}, data=token))
    process = scheduler.start(config=QUICK)

    left = {*kept, "served", "anothers-token"}
    eventually(lambda: clusters(cluster), left)
    stays(lambda: clusters(cluster), left)
    assert {name for name, _ in events(cluster, "CleanupScheduled")} == {"idle", "guarded", long_name, "own-secret"}
    wait_for_log(process, "RayCluster default/failing is not known to be idle: the dashboard gave status 500")
    wait_for_log(process, "RayCluster default/endless is not known to be idle: the dashboard gave more than 8 MiB")


def test_one_namespaces_silent_dashboards_hold_up_no_other(cluster, scheduler, dashboard):
    silent = dashboard(endless="silence")
    cluster.create(o.namespace("careless", annotations={IDLE: "1s"}))
    for index in range(70):
        ray_cluster(cluster, f"silent-{index}", {"namespace": "careless"}, silent)
    ray_cluster(cluster, "idle", {"annotations": {IDLE: "1s"}}, dashboard())
    process = scheduler.start(config=QUICK)
    eventually(lambda: cluster.find("RayCluster", "idle") is None)
    assert process.log().count("gave no answer") < 16


def test_the_clock_survives_a_restart_but_not_a_failed_reading(cluster, scheduler, dashboard):
    board = dashboard()
    ray_cluster(cluster, "c", {"annotations": {IDLE: "1h"}}, board)
    config = {"cleanup": {"pollEvery": "200ms", "notice": "2h"}}
    process = scheduler.start(config=config)
    eventually(lambda: "deadline" in clock(cluster, "c"))
    before = clock(cluster, "c")
    process.kill()
    process = scheduler.start(config=config)
    wait_for_log(process, "every list is in")
    stays(lambda: clock(cluster, "c"), before, seconds=1.5)
    assert len(events(cluster, "CleanupScheduled")) == 1

    board.code = 503
    eventually(lambda: clock(cluster, "c"), {})
    eventually(lambda: [name for name, _ in events(cluster, "CleanupCancelled")], ["c"])


def test_a_copy_of_an_expired_clock_ends_nothing(cluster, scheduler, dashboard):
    expired = {"version": 1, "uid": "another", "since": "2020-01-01T00:00:00Z", "deadline": "2020-01-02T00:00:00Z"}
    ray_cluster(cluster, "c", {"annotations": {IDLE: "1h", "berth.dev/idle-clock": json.dumps(expired)}}, dashboard())
    scheduler.start(config=QUICK)
    eventually(lambda: clock(cluster, "c")["uid"] != "another")
    assert "deadline" not in clock(cluster, "c")
