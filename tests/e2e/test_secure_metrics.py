"""Who may read /metrics, of the scheduler and of the agent."""

import json
import ssl
import urllib.error
import urllib.request

import pytest
import yaml

from harness import eventually, path_of
from harness import objects as o
from harness.agent import NO_PLUGINS
from harness.chart import render
from harness.gpu_host import AGENT
from test_dashboard import address, make_certificate


def status_of(url, authority, token=None):
    https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=authority))
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"} if token else {})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({}), https).open(request) as answer:
            return answer.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


@pytest.mark.parametrize("program", ["scheduler", "agent"])
def test_the_pod_monitors_token_gets_metrics_and_a_tenants_does_not(cluster, scheduler, tmp_path, program):
    chart = render("--show-only=templates/monitoring.yaml", values={"monitoring": {"podMonitor": True}})
    objects = {each["kind"]: each for each in yaml.safe_load_all(chart)}
    (endpoint,) = objects.pop("PodMonitor")["spec"]["podMetricsEndpoints"]
    secret = objects["Secret"]["metadata"]
    assert (endpoint["scheme"], endpoint["authorization"]["credentials"]["name"]) == ("https", secret["name"])
    cluster.create(*objects.values(), o.manifest("v1", "ServiceAccount", "tenant"), o.node("n1"))
    scraper, tenant = (
        cluster.request("POST", path_of("ServiceAccount", f"{name}/token"), {"spec": {}})["status"]["token"]
        for name in (secret["annotations"]["kubernetes.io/service-account.name"], "tenant")
    )

    certificate, key = make_certificate(tmp_path, "metrics")
    flags = [f"--tls-cert={certificate}", f"--tls-key={key}"]
    if program == "scheduler":
        process = scheduler.start("--dashboard=off", *flags)
    else:
        (tmp_path / "agent.json").write_text(json.dumps({"parts": NO_PLUGINS | {"tuning": False}}))
        flags += [f"--kubeconfig={cluster.kubeconfig_of('berth-agent')}", f"--config={tmp_path}/agent.json"]
        process = cluster.spawn("berth-agent", [AGENT, "run", "--node-name=n1", "--listen=127.0.0.1:0", *flags])
    url = address(process, r" on (https://\S+)")

    eventually(lambda: [status_of(url + path, certificate) for path in ("/healthz", "/readyz")], [200, 200])
    eventually(lambda: status_of(f"{url}/metrics", certificate, scraper), 200)
    assert [status_of(f"{url}/metrics", certificate, token) for token in (None, "wrong", tenant)] == [401, 401, 403]
    assert status_of(f"{url}/data/state", certificate, scraper) == 404
