"""The dashboard, in Chromium, and who may see it."""

import http.client
import itertools
import json
import os
import re
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import pytest

from harness import BERTH, eventually, path_of
from harness import objects as o
from observations import wait_until_deciding

MARKUP = "<img src=x onerror=alert(1)>"
RBAC = "rbac.authorization.k8s.io/v1"
PROBES = r"/readyz on (\S+)"


def address(process, pattern=r"dashboard on (\S+)"):
    return eventually(lambda: process.require_running() or re.search(pattern, process.log()))[1]


def get(url, authority=None, **headers):
    """The status and the body."""
    parts = urlsplit(url)
    if authority:
        connection = http.client.HTTPSConnection(parts.netloc, context=ssl.create_default_context(cafile=authority))
    else:
        connection = http.client.HTTPConnection(parts.netloc)
    connection.request("GET", url.partition(parts.netloc)[2] or "/", headers=headers)
    with connection.getresponse() as answer:
        return answer.status, answer.read().decode()


def make_certificate(folder, name, ip="127.0.0.1"):
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:{ip}"
    words = [*command.split(), "-subj", f"/CN={name}", "-out", certificate, "-keyout", key]
    subprocess.run(words, check=True, capture_output=True)
    return certificate, key


@contextmanager
def service(*urls):
    """The URL of a port that hands each connection to the next of those, as a Service would."""
    turns = itertools.cycle(urlsplit(url) for url in urls)

    def pour(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def relay(client, *_):
        turn = next(turns)
        with socket.create_connection((turn.hostname, turn.port)) as replica:
            threading.Thread(target=pour, args=(client, replica), daemon=True).start()
            pour(replica, client)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def test_it_shows_queues_gpus_waits_and_evictions(cluster, scheduler, browser):
    failed = o.gpu(1, taints=[{"key": "example.com/xid", "value": "79", "effect": "NoSchedule"}])
    rule = {"deviceSelector": {"device": "gpu-2"}, "taint": {"key": "example.com/repair", "effect": "NoSchedule"}}
    cluster.create(
        o.device_class(),
        o.node("dra"),
        o.resource_slice("dra", [o.gpu(0), failed, o.gpu(2), o.gpu(3)]),
        o.manifest("resource.k8s.io/v1alpha3", "DeviceTaintRule", "repair", spec=rule),
        o.node("plugin", gpus=2),
        o.node("resting", gpus=4, unschedulable=True),
        o.queue("guests", deserved={o.PLUGIN_GPU: "0"}),
        o.queue("hosts", deserved={o.PLUGIN_GPU: "2"}),
        o.claim("one"),
        o.pod("trainer", claim="one", queue="hosts"),
        o.pod("borrower", queue="guests", gpus=2, nodeName="plugin"),
        o.pod("owner", queue="hosts", gpus=2),
        o.pod("lost", queue=MARKUP),
    )
    url = address(scheduler.start())
    eventually(cluster.bindings, {"trainer": "dra", "owner": "plugin"})
    browser.open(url)

    figures = r"GPUs allocated 3 30% of 10 GPUs free 1 100% on partly used nodes GPUs unavailable 6 .* Nodes 3 1 closed"
    eventually(lambda: re.match(figures, " ".join(browser.text("#figures").split())))
    assert browser.text("#role") == "leader"
    assert re.search(r"hosts\s+2\s+2\s", browser.text("#queues"))
    assert re.search(r"default/borrower\s.*Reclaimed\s.*owner", browser.text("#evictions"), re.S)
    assert re.search(rf"default/lost Pod\s+{re.escape(MARKUP)}.*RefusedByQueue", browser.text("#waits"), re.S)
    assert browser.evaluate("document.images.length") == 0
    eventually(lambda: "hosts" in browser.text("#chart-legend"))
    assert "img" not in get(url + "/metrics")[1]

    browser.click("#queues tr:last-child a")
    eventually(lambda: browser.text("#map-count"), "2 of 3")
    browser.type("#filter", "trainer")
    eventually(lambda: browser.text("#map-count"), "1 of 3")
    browser.click("#map", 10, 30)
    details = eventually(lambda: browser.text("#node"))
    assert re.search(r"default/trainer hosts · gpu-[03]", details)
    assert re.search(r"gpu-1 .* example.com/xid=79:NoSchedule", details)
    assert re.search(r"gpu-2 .* example.com/repair:NoSchedule", details)

    # More nodes add no elements. These are copies, since an API server takes long to make so many.
    before, after, count = browser.evaluate("""(() => {
        const elements = () => (draw(), document.querySelectorAll("*").length);
        const before = elements();
        current.state.nodes = Array(5000).fill(current.state.nodes[0]);
        return [before, elements(), byId("map-count").textContent];
    })()""")
    assert (after, count) == (before, "5,000 of 5,000")
    assert browser.errors == []
    assert [each for each in browser.requests if not each.startswith((url, "data:", "about:"))] == []

    assert get(url + "/data/state", Host="localhost:9000")[0] == 200
    assert get(url + "/data/state", Host="rebound.example.com")[0] == 403
    assert get(url + "/data/node?name=absent")[0] == 404
    assert get(url + "/healthz", Range="bytes=0-0,0-1") == (200, "ok\n")


def test_a_standby_says_that_it_is_one(scheduler, browser):
    wait_until_deciding(scheduler.start(leader_elect=True))
    url = address(scheduler.start(leader_elect=True))
    browser.open(url)
    eventually(lambda: browser.text("#role"), "standby")
    assert "standby" in browser.text("#notice")
    assert "\nberth_leader 0\n" in get(url + "/metrics")[1]


def test_with_tls_only_an_allowed_token_gets_data(cluster, scheduler, browser, tmp_path):
    viewer = {"kind": "ServiceAccount", "name": "viewer", "namespace": "default"}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "viewer"}
    cluster.create(
        o.node("secret-node", gpus=1),
        *(o.manifest("v1", "ServiceAccount", name) for name in ("viewer", "stranger")),
        o.manifest(RBAC, "ClusterRole", "viewer", rules=[{"nonResourceURLs": ["/berth/dashboard"], "verbs": ["get"]}]),
        o.manifest(RBAC, "ClusterRoleBinding", "viewer", roleRef=role, subjects=[viewer]),
    )
    allowed, stranger = (
        cluster.request("POST", path_of("ServiceAccount", f"{name}/token"), {"spec": {}})["status"]["token"]
        for name in ("viewer", "stranger")
    )
    certificate, key = make_certificate(tmp_path, "first")
    tls = f"--dashboard-tls-cert={certificate}", f"--dashboard-tls-key={key}"
    process = wait_until_deciding(scheduler.start("--dashboard=127.0.0.1:0", *tls, leader_elect=True))
    standby = address(scheduler.start("--dashboard=127.0.0.1:0", *tls, leader_elect=True))
    url = address(process)

    def ask(token, path="/data/state"):
        return get(url + path, certificate, Authorization=f"Bearer {token}")

    eventually(lambda: "secret-node" in ask(allowed)[1])
    for path in ("/data/state", "/data/node?name=secret-node"):
        assert [ask(token, path)[0] for token in (allowed, stranger, "wrong", "")] == [200, 403, 401, 401]
        assert get(url + path, certificate)[0] == 401
        assert get(address(process, PROBES) + path)[0] == 404

    with service(standby, standby, url) as either:
        browser.open(either)
        for token, shown, text in ((stranger, "#notice", "stranger may not"), (allowed, "#map-count", "1 of 1")):
            eventually(lambda: browser.text("#sign-in"))
            browser.type("#token", token)
            browser.click("#sign-in button")
            eventually(lambda shown=shown, text=text: text in browser.text(shown))
        assert [browser.evaluate("refresh().then(() => current.state.role)") for _ in range(3)] == ["leader"] * 3
        browser.open("about:blank")

    for renewed, old in zip(make_certificate(tmp_path, "second"), (certificate, key), strict=True):
        shutil.copy(renewed, old)
    assert ask(allowed)[0] == 200
    cluster.delete("ClusterRoleBinding", "viewer")
    eventually(lambda: ask(allowed)[0], 403)


def test_it_can_be_off(scheduler):
    off = address(scheduler.start("--dashboard=off"), PROBES)
    assert (get(off)[0], get(off + "/healthz")[0]) == (404, 200)


class TestBeyondLoopback:
    """In a network namespace, which has a second address and no API server."""

    OUTER = "192.0.2.1"

    @pytest.fixture
    def inside(self, cluster):
        """The words that run a command there."""
        unshare = ["unshare", "--map-root-user", "--net"]
        if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
            pytest.skip("network namespaces cannot be made here")
        script = (
            f"busybox ip link set lo up && busybox ip address add {self.OUTER} dev lo && echo made && exec sleep 1h"
        )
        holder = cluster.spawn("namespace", [*unshare, "sh", "-c", script])
        eventually(lambda: holder.require_running() or "made" in holder.log())
        return ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]

    @pytest.fixture
    def start(self, cluster, inside):
        command = [*inside, BERTH, "scheduler", f"--kubeconfig={cluster.kubeconfig}"]
        return lambda *flags: cluster.spawn("berth", [*command, *flags])

    @pytest.fixture
    def status(self, inside):
        """Of an answer, or 0 if there is none."""
        curl = [*inside, "curl", "--noproxy", "*", "--silent", "--output", os.devnull, "--write-out", "%{http_code}"]
        return lambda *words: int(subprocess.run([*curl, *words], capture_output=True).stdout)

    def test_only_probes_are_open_and_the_dashboard_stays_on_loopback(self, start, status):
        first = start("--listen=0.0.0.0:8470")
        assert address(first, PROBES) == "https://0.0.0.0:8470"
        paths = ("/healthz", "/readyz", "/metrics", "/", "/data/state")
        url = f"https://{self.OUTER}:8470"
        eventually(lambda: [status("--insecure", url + path) for path in paths], [200, 200, 401, 404, 404])
        assert status("--insecure", "--oauth2-bearer", "any", f"{url}/metrics") == 503
        assert status(f"http://{self.OUTER}:8470/metrics") == 0
        assert (status("http://127.0.0.1:8471"), status(f"http://{self.OUTER}:8471")) == (200, 0)

        # The chart puts a pod's address in brackets, whatever its family. The dashboard's port is now taken.
        second = start(f"--listen=[{self.OUTER}]:8480", "--insecure-metrics")
        address(second, PROBES)
        assert [status(f"http://{self.OUTER}:8480{path}") for path in ("/metrics", "/data/state")] == [200, 404]
        assert status(address(second)) == 200
        assert not address(second).endswith(":8471")

    def test_a_token_that_cannot_be_checked_gets_nothing(self, start, status, tmp_path):
        certificate, key = make_certificate(tmp_path, "only", self.OUTER)
        address(start("--dashboard=:8471", f"--dashboard-tls-cert={certificate}", f"--dashboard-tls-key={key}"))
        url = f"https://{self.OUTER}:8471"
        assert status("--cacert", certificate, url) == 200
        assert status("--cacert", certificate, f"{url}/data/state") == 401
        assert status("--cacert", certificate, "--oauth2-bearer", "any", f"{url}/data/state") == 503
        assert status(f"http://{self.OUTER}:8471") == 0

    def test_unsafe_or_bad_flags_stop_it_from_starting(self, start, tmp_path):
        certificate, key = make_certificate(tmp_path, "a")
        _, other_key = make_certificate(tmp_path, "b")
        for flags, complaint in (
            (["--dashboard=:0"], "beyond loopback it needs --dashboard-tls-cert"),
            (["--dashboard=[::]:0"], "beyond loopback"),
            (["--dashboard=:8470", "--listen=:8470"], "beyond loopback"),
            (["--dashboard=8471"], "--dashboard 8471: not HOST:PORT"),
            ([f"--dashboard-tls-key={key}"], "go together"),
            ([f"--tls-key={key}"], "--tls-cert and --tls-key go together"),
            ([f"--tls-cert={key}", f"--tls-key={key}"], f"--tls-cert {key}: not a certificate"),
            (["--insecure-metrics", f"--tls-cert={certificate}", f"--tls-key={key}"], "takes no certificate"),
            ([f"--dashboard-tls-cert={tmp_path}/absent", f"--dashboard-tls-key={key}"], "absent"),
            ([f"--dashboard-tls-cert={key}", f"--dashboard-tls-key={key}"], "not a certificate"),
            ([f"--dashboard-tls-cert={certificate}", f"--dashboard-tls-key={other_key}"], "not the certificate's key"),
        ):
            process = start("--log-format=json", *flags)
            assert process.wait() == 1
            *_, last = map(json.loads, process.log().splitlines())
            assert last["level"] == "error"
            assert complaint in last["message"]
