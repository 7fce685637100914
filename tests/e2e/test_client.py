"""The real transport, credentials, watches and leases, driven through kube_probe.cc."""

import base64
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from harness import BERTH, Cluster, Options, eventually, free_port, stays
from harness import objects as o
from loopback import Relay, Stub, key_pair

PROBE = BERTH.parents[1] / "test/kube_probe"
CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
EXEC_V1 = "client.authentication.k8s.io/v1"


class Probe:
    def __init__(self, source, env):
        # Only what the test gives, so that the caller's own cluster and proxy stay out of it.
        environment = {"PATH": os.environ["PATH"], **env}
        self.child = subprocess.Popen(
            [PROBE, source], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1, env=environment
        )
        self.lines = []
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        for line in self.child.stdout:
            self.lines.append(line.strip())

    def close(self):
        with self.child:
            self.child.kill()
            self._reader.join()

    def tell(self, command):
        self.child.stdin.write(command + "\n")

    def take(self, prefix, timeout=30):
        """Waits for a line that starts so, and returns the rest of it."""
        line = eventually(lambda: next((each for each in self.lines if each.startswith(prefix)), None), timeout=timeout)
        self.lines.remove(line)
        return line.removeprefix(prefix).strip()

    def send(self, method="GET", path="/version", body=None, timeout_ms=20_000):
        self.tell(f"send {method} {path} {timeout_ms} {'' if body is None else json.dumps(body)}")
        return self.take("reply")

    def identity(self):
        reply = self.send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
        assert reply.startswith("applied 201 ")
        return json.loads(reply.split(" ", 2)[2])["status"]["userInfo"]


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return key_pair(tmp_path_factory.mktemp("authority"), "ca", "/CN=test authority")


@pytest.fixture(scope="module")
def control_plane(authority):
    with Cluster(Options(apiserver_flags=[f"--client-ca-file={authority.certificate}"], install_crds=False)) as started:
        yield started


@pytest.fixture
def api(control_plane):
    yield control_plane
    control_plane.reset()


@pytest.fixture
def own():
    """Closes what it is given when the test ends."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def connect(api, own, tmp_path):
    """Starts a probe. Keywords are fields of the kubeconfig's cluster, with _ for -."""

    def start(user=None, env=None, **cluster):
        path = tmp_path / f"kubeconfig-{len(list(tmp_path.iterdir()))}"
        path.write_text(json.dumps(api.kubeconfig_for(user, **{k.replace("_", "-"): v for k, v in cluster.items()})))
        return own(Probe(path, env or {}))

    return start


@pytest.fixture
def stubbed(connect, own, authority, tmp_path):
    """Starts a Stub, and a probe that trusts it."""

    def start(*respond):
        stub = own(Stub(key_pair(tmp_path, "stub", "/CN=stub", signer=authority, names="IP:127.0.0.1"), *respond))
        return stub, connect(server=stub.url, certificate_authority=str(authority.certificate))

    return start


def encoded(path):
    return base64.b64encode(Path(path).read_bytes()).decode()


def config_map(name, **metadata):
    return o.manifest("v1", "ConfigMap", name, metadata, data={"a": "b"})


def account_token(api, name):
    api.create(o.manifest("v1", "ServiceAccount", name))
    path = f"/api/v1/namespaces/default/serviceaccounts/{name}/token"
    return api.request("POST", path, {"spec": {}})["status"]["token"]


def plugin(folder, script, **fields):
    """A user whose plugin runs this Python, with `runs` counting from 1 and `give` printing a status."""
    (folder / "plugin").write_text(f"""#!{sys.executable}
import json, os, pathlib, sys, time
log = pathlib.Path(sys.argv[1])
with log.open("a") as out:
    print(os.environ["KUBERNETES_EXEC_INFO"], file=out)
runs = len(log.read_text().splitlines())
def give(**status):
    print(json.dumps(dict(apiVersion="{EXEC_V1}", kind="ExecCredential", status=status)))
{script}
""")
    (folder / "plugin").chmod(0o700)
    command = {"apiVersion": EXEC_V1, "command": "./plugin", "args": [str(folder / "runs")], "interactiveMode": "Never"}
    return {"exec": command | fields}


def test_writes_are_applied_or_refused_with_a_reason(connect):
    probe = connect()
    large = config_map("a") | {"data": {"a": "x" * 900_000}}
    assert probe.send("POST", CONFIG_MAPS, large).startswith("applied 201")
    assert probe.send("POST", CONFIG_MAPS, large) == 'refused 409 409 AlreadyExists: configmaps "a" already exists'
    assert probe.send("PATCH", f"{CONFIG_MAPS}/a", {"data": {"a": "patched"}}).startswith("applied 200")
    assert '"patched"' in probe.send("GET", f"{CONFIG_MAPS}/a")
    assert probe.send("DELETE", f"{CONFIG_MAPS}/a").startswith("applied 200")
    assert probe.send("GET", f"{CONFIG_MAPS}/a").startswith("refused 404")


def test_a_write_that_never_left_is_refused(connect):
    assert connect(server=f"https://127.0.0.1:{free_port()}").send("POST", "/", {}).startswith("refused 0")


def test_a_write_without_an_answer_is_unknown_and_not_repeated(stubbed):
    stub, probe = stubbed(lambda request: request.answer() if request.command == "GET" else None)
    assert probe.send().startswith("applied")
    assert probe.send("POST", "/once", {}).startswith("unknown 0")
    assert stub.seen == ["GET /version", "POST /once"]


def test_requests_in_flight_are_bounded_and_share_connections(stubbed):
    gate, peers = threading.Event(), set()

    def respond(request):
        peers.add(request.client_address)
        gate.wait(60)
        request.answer()

    stub, probe = stubbed(respond)
    for _ in range(200):
        probe.tell("send POST / 60000 {}")
    eventually(lambda: len(stub.seen), 32)
    stays(lambda: len(stub.seen), 32, seconds=0.3)
    gate.set()
    eventually(lambda: probe.lines, ["reply applied 200 {}"] * 200)
    assert len(peers) == 32


def test_a_redirect_is_not_followed(stubbed):
    moved = b"HTTP/1.1 307 X\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n"
    stub, probe = stubbed(lambda request: request.wfile.write(moved))
    assert probe.send().startswith("refused 307")
    assert stub.seen == ["GET /version"]


def test_the_server_must_prove_who_it_is(api, connect, own, authority, tmp_path):
    stub = own(Stub(key_pair(tmp_path, "stub", "/CN=stub", signer=authority, names="DNS:api.test")))
    trusted = {"server": stub.url, "certificate_authority": None, "certificate_authority_data": encoded(authority[0])}
    for refused in (
        connect(server=stub.url, tls_server_name="api.test"),
        connect(server=stub.url, tls_server_name="api.test", certificate_authority=None),
        connect(**trusted),
        connect(**trusted, tls_server_name="other.test"),
    ):
        reply = refused.send()
        assert reply.startswith("refused 0") and "certificate" in reply
    assert stub.seen == []
    assert connect(**trusted, tls_server_name="api.test").send().startswith("applied")
    assert connect(certificate_authority=None, insecure_skip_tls_verify=True).identity()["username"] == "tester"


def test_client_certificates(connect, authority, tmp_path):
    pair = key_pair(tmp_path, "alice", "/CN=alice", signer=authority)
    from_files = {"client-certificate": "alice.crt", "client-key": "alice.key"}
    in_place = {"client-certificate-data": encoded(pair.certificate), "client-key-data": encoded(pair.key)}
    script = f"give(clientCertificateData={pair.certificate.read_text()!r}, clientKeyData={pair.key.read_text()!r})"
    for user in (from_files, in_place, plugin(tmp_path, script)):
        assert connect(user).identity()["username"] == "alice"


def test_a_replaced_certificate_gets_a_new_connection(connect, authority, tmp_path):
    key_pair(tmp_path, "user", "/CN=stranger")
    probe = connect({"client-certificate": "user.crt", "client-key": "user.key"})
    assert probe.send(path="/api").startswith("refused 401")
    key_pair(tmp_path, "user", "/CN=bob", signer=authority)
    assert probe.identity()["username"] == "bob"


def test_impersonation(api, connect):
    user = {"token": api.token, "as": "bob", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x/y": ["z"]}}
    expected = {"username": "bob", "uid": "7", "groups": ["a", "b", "system:authenticated"], "extra": {"x/y": ["z"]}}
    assert connect(user).identity() == expected


def test_in_cluster_credentials_rotate(api, own, tmp_path):
    (tmp_path / "ca.crt").write_bytes(api.ca_file.read_bytes())
    (tmp_path / "token").write_text(account_token(api, "old"))
    probe = own(Probe(tmp_path, {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(api.port)}))
    assert probe.identity()["username"] == "system:serviceaccount:default:old"
    (tmp_path / "token").write_text(account_token(api, "new") + "\n")
    api.delete("ServiceAccount", "old")
    # Every request succeeds meanwhile, including the one that meets the 401.
    eventually(lambda: probe.identity()["username"], "system:serviceaccount:default:new", timeout=60)


def test_a_plugin_is_cached_and_run_again_after_a_401(api, connect, tmp_path):
    script = "give(token='stale' if runs == 1 else os.environ['TOKEN'])"
    probe = connect(plugin(tmp_path, script, env=[{"name": "TOKEN", "value": api.token}], provideClusterInfo=True))
    for _ in range(10):
        probe.tell("send GET /api 20000")
    for _ in range(10):
        assert probe.take("reply").startswith("applied")
    runs = [json.loads(line)["spec"] for line in (tmp_path / "runs").read_text().splitlines()]
    cluster = {"server": api.url, "certificate-authority-data": encoded(api.ca_file)}
    assert runs == [{"interactive": False, "cluster": cluster}] * 2


def test_a_plugin_runs_beside_the_loop(api, connect, tmp_path):
    script = (
        f"time.sleep(0 if runs == 1 else 600); give(token='{api.token}', expirationTimestamp='2001-01-01T00:00:00Z')"
    )
    probe = connect(plugin(tmp_path, script))
    probe.tell("watch v1 configmaps app")
    probe.take("synced")
    eventually(lambda: probe.tell("send GET /api 20000") or len((tmp_path / "runs").read_text().splitlines()) == 2)
    probe.child.terminate()
    assert probe.child.wait(30) == 0


@pytest.mark.parametrize(
    ("script", "fields", "expected"),
    [
        ("sys.exit(3)", {}, "exited with status 3"),
        ("print('hello')", {}, "not JSON"),
        ("give()", {}, "neither a token nor a certificate"),
        ("give(token='never right %d' % runs)", {}, "401"),
        ("", {"command": "./absent", "installHint": "Install it."}, "No such file or directory. Install it."),
        ("", {"interactiveMode": "Always"}, "needs a terminal"),
    ],
)
def test_a_plugin_that_fails_says_why(connect, tmp_path, script, fields, expected):
    reply = connect(plugin(tmp_path, script, **fields)).send(path="/api")
    assert reply.startswith("refused") and expected in reply


def test_proxies(api, connect, own):
    proxy = own(Relay(api.port, proxy=True))
    url = f"http://user:secret@127.0.0.1:{proxy.port}"
    assert connect(env={"HTTPS_PROXY": url, "https_proxy": url}).send().startswith("applied")
    assert proxy.connects == [], "loopback is exempt from the environment's proxy"

    assert connect(proxy_url=url, env={"NO_PROXY": "*"}).send().startswith("applied")
    behind_proxy = connect(server="https://api.test:6443", tls_server_name="kubernetes", env={"HTTPS_PROXY": url})
    assert behind_proxy.send().startswith("applied")
    assert [each.split()[1] for each in proxy.connects] == [f"127.0.0.1:{api.port}", "api.test:6443"]
    assert all("Proxy-Authorization: Basic" in each and api.token not in each for each in proxy.connects)


def test_discovery(connect):
    probe = connect()
    probe.tell("resources v1")
    assert "pods/binding" in probe.take("names").split()
    probe.tell("resources absent.example.com/v1")
    assert probe.take("names") == ""


def test_a_paged_selected_watch_survives_a_restart_of_the_server(api, connect):
    api.create(config_map("unselected"), *(config_map(f"m{i}", labels={"app": "x"}) for i in range(520)))
    probe = connect()
    probe.tell("watch v1 configmaps app=x meta")
    assert probe.take("synced") == "520"
    assert probe.take("put default/m519") == ""
    api.patch("ConfigMap", "m0", {"metadata": {"labels": None}})
    probe.take("erase default/m0")

    probe.child.send_signal(signal.SIGSTOP)
    probe.lines.clear()
    api.apiserver.kill()
    api.start_apiserver()
    api.delete("ConfigMap", "m1")
    api.restart_apiserver()  # Its cache now starts after the deletion, so only a list can reveal that.
    probe.child.send_signal(signal.SIGCONT)
    api.create(config_map("later", labels={"app": "x"}))
    eventually(lambda: {"erase default/m1", "put default/later"} <= set(probe.lines), timeout=60)
    assert len([line for line in probe.lines if not line.startswith("synced")]) == 2


def test_a_watch_picks_up_a_crd_and_a_permission_that_come_late(api, connect):
    probe = connect({"token": api.token, "as": "bob"})
    probe.tell("watch example.com/v1 widgets")
    assert "forbidden" in probe.take("unavailable")
    role = {"kind": "ClusterRole", "name": "cluster-admin"}
    subjects = [{"kind": "User", "name": "bob"}]
    api.create(o.manifest("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "bob", roleRef=role, subjects=subjects))
    assert "forbidden" not in probe.take("unavailable")
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    names = {"kind": "Widget", "plural": "widgets"}
    spec = {"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]}
    api.create(o.manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", spec=spec))
    assert probe.take("synced") == "0"
    api.request("POST", "/apis/example.com/v1/widgets", o.manifest("example.com/v1", "Widget", "w"))
    probe.take("put w")


def test_silent_connections_are_replaced(api, connect, own):
    relay = own(Relay(api.port))
    probe = connect(server=f"https://127.0.0.1:{relay.port}")
    probe.tell("watch v1 configmaps app")
    probe.take("synced")
    for _ in range(10):
        probe.tell("send GET /version 20000")
    for _ in range(10):
        probe.take("reply applied")
    relay.silence()
    assert probe.send("POST", CONFIG_MAPS, config_map("lost"), timeout_ms=2500).startswith("unknown 0")
    assert probe.send("POST", CONFIG_MAPS, config_map("a", labels={"app": "x"})).startswith("applied")
    assert probe.take("put default/a", timeout=90) == "data"


def test_a_lease_is_handed_over_on_sigterm(api, connect):
    first, second = connect(), connect()
    first.tell("lead berth 600")
    first.take("leading")
    second.tell("lead berth 600")
    assert "may no longer write" in second.send("POST", CONFIG_MAPS, config_map("a"))
    first.child.terminate()
    assert first.child.wait(30) == 0
    second.take("leading")
    assert api.get("Lease", "berth")["spec"]["leaseTransitions"] == 1


def test_a_leader_that_was_paused_writes_nothing(api, connect):
    first, second = connect(), connect()
    first.tell("lead berth 6")
    first.take("leading")
    assert first.send("POST", CONFIG_MAPS, config_map("before")).startswith("applied")
    first.child.send_signal(signal.SIGSTOP)
    first.tell(f"send POST {CONFIG_MAPS} 20000 {json.dumps(config_map('after'))}")
    second.tell("lead berth 6")
    second.take("leading")
    first.child.send_signal(signal.SIGCONT)
    assert first.take("reply").startswith("refused 0")
    first.take("lost")
    assert api.find("ConfigMap", "after") is None
