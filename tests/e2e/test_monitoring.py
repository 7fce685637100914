"""The metrics, the alert rules and the Grafana dashboard, with a real Prometheus that scrapes the sandbox."""

import json
import math
import os
import re
import shutil
import subprocess
import urllib.parse
import urllib.request

from harness import ROOT, Process, eventually, free_port
from harness import objects as o
from harness.processes import CACHE
from observations import metric, wait_until_deciding
from test_sandbox import EXAMPLES, started

MONITORING = ROOT / "deploy/helm/berth/monitoring"
GPUS = f"deviceclass/{o.DRIVER}"


def prometheus_program(name):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], str(CACHE / "prometheus/usr/bin")]))
    assert found, f"{name} is not on PATH; ./dev test installs it"
    return found


def promtool(*args, stdin=""):
    command = [prometheus_program("promtool"), *args]
    return subprocess.run(command, input=stdin, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        return answer.read().decode()


class Prometheus(Process):
    def __init__(self, folder, target):
        scrape = {"job_name": "berth", "static_configs": [{"targets": [target]}]}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(MONITORING / "alerts.yaml")],
            "scrape_configs": [scrape],
        }
        (folder / "prometheus.yaml").write_text(json.dumps(config))
        self.address = f"127.0.0.1:{free_port()}"
        flags = f"--config.file={folder}/prometheus.yaml", f"--storage.tsdb.path={folder}/data"
        command = [prometheus_program("prometheus"), *flags, f"--web.listen-address={self.address}"]
        super().__init__(command, folder / "prometheus.log")

    def api(self, path, **query):
        return json.loads(fetch(f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(query)}"))["data"]

    def values(self, query):
        numbers = [float(each["value"][1]) for each in self.api("query", query=query)["result"]]
        return [number for number in numbers if not math.isnan(number)]


def dashboard_queries():
    """With the variables filled in as Grafana would."""
    dashboard = json.loads((MONITORING / "grafana.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"]:
        if found := re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]):
            queries.append(f'{found[1]}{{{found[2]}!=""}}')
    values = {"$queue": ".*", "$resource": GPUS, "$__rate_interval": "5m"}
    return [re.sub(r"\$\w+", lambda name: values[name[0]], query) for query in queries]


def test_promtool_accepts_the_rules_and_they_fire_when_they_should():
    checked = promtool("check", "rules", MONITORING / "alerts.yaml")
    assert (checked.returncode, "4 rules found" in checked.stdout) == (0, True), checked.stdout
    tested = promtool("test", "rules", ROOT / "tests/e2e/alerts_test.yaml")
    assert tested.returncode == 0, tested.stdout


def test_prometheus_scrapes_the_sandbox_and_has_data_for_every_panel(tmp_path, request):
    with started(tmp_path / "sandbox") as sandbox:
        target = re.search(r"# Dashboard: +http://(\S+)", sandbox.output)[1]
        assert "<title>berth</title>" in fetch(f"http://{target}/")
        prometheus = Prometheus(tmp_path, target)
        request.addfinalizer(prometheus.kill)
        eventually(lambda: prometheus.require_running() or "ready to receive" in prometheus.log())
        eventually(lambda: prometheus.values("berth_leader"), [1])

        sharing = EXAMPLES / "sharing"
        sandbox.kubectl("apply", "-f", sharing / "1-queues.yaml", "-f", sharing / "2-team-a.yaml")
        eventually(lambda: len(sandbox.running("team-a")), 4)
        eventually(lambda: prometheus.values(f'berth_queue_borrowed{{queue_name="team-a",resource="{GPUS}"}}'), [8])
        sandbox.kubectl("apply", "-f", sharing / "3-team-b.yaml")
        eventually(lambda: (len(sandbox.running("team-a")), len(sandbox.running("team-b"))), (2, 2))

        for query, value in {
            f'volcano_queue_allocated_scalar_resources{{queue_name="team-b",resource="{GPUS}"}}': 8000,
            'berth_accelerators{state="allocated"}': 16,
            'berth_bindings_total{result="bound"}': 6,
            'berth_api_requests_total{resource="pods/binding",verb="POST",code="201"}': 6,
            'berth_evictions_total{reason="Reclaimed"}': 2,
            "berth_binding_backlog_pods": 0,
            "count(ALERTS) or vector(0)": 0,
        }.items():
            eventually(lambda query=query: prometheus.values(query), [value])
        eventually(lambda: [query for query in dashboard_queries() if not prometheus.values(query)], [])
        (group,) = prometheus.api("rules")["groups"]
        assert [rule["health"] for rule in group["rules"]] == ["ok"] * 4

        text = fetch(f"http://{target}/metrics")
        # Only Volcano's names go against the conventions.
        assert [
            line for line in promtool("check", "metrics", stdin=text).stdout.splitlines() if "volcano_" not in line
        ] == []
        served = set(re.findall(r"^# TYPE (\w+)", text, re.M))
        assert set(re.findall(r"\bberth_\w+", (MONITORING / "alerts.yaml").read_text())) <= served
        manual = (ROOT / "docs/monitoring.md").read_text()
        assert [name for name in served if name.startswith("berth_") and f"`{name}`" not in manual] == []


def test_a_stalled_binding_and_a_stuck_victim_show_until_they_end(cluster, scheduler):
    slow = o.gpu(0, bindingConditions=["Attached"], bindingFailureConditions=["Failed"])
    victim = o.pod("victim", queue="guests", gpus=1, nodeName="n")
    victim["metadata"]["finalizers"] = ["example.com/stuck"]
    cluster.create(
        o.device_class(),
        o.node("n", gpus=1),
        o.resource_slice("n", [slow]),
        o.queue("guests", deserved={o.PLUGIN_GPU: "0"}),
        o.queue("hosts", deserved={o.PLUGIN_GPU: "1"}),
        o.claim("slow"),
        o.pod("stalled", claim="slow"),
        victim,
        o.pod("owner", queue="hosts", gpus=1),
    )
    process = scheduler.start()
    names = "berth_binding_backlog_pods", "berth_terminating_victims", "berth_victim_overdue_seconds"
    eventually(lambda: [bool(metric(process, name)) for name in names], [True] * 3)

    cluster.patch("Pod", "victim", {"metadata": {"finalizers": None}})
    cluster.delete("Pod", "stalled")
    eventually(lambda: [metric(process, name) for name in names], [0] * 3)


def test_json_logs_are_one_object_a_line(scheduler):
    process = wait_until_deciding(scheduler.start("--log-format=json"))
    assert process.terminate() == 0
    lines = [json.loads(line) for line in process.log().splitlines()]
    assert {tuple(line) for line in lines} == {("time", "level", "message")}
    assert ("info", "stopping") in [(line["level"], line["message"]) for line in lines]
