"""Asks the real kube-scheduler and `berth plan` which nodes a pod fits, and expects the same set from both.

kube-scheduler offers the nodes that pass its filters to an extender, which notes them and turns them all down. So it
never binds or allocates, and every probe meets the same state. berth is asked once freely, then once for each node,
with no room for pods on the others.

Two faults of kube-scheduler 1.34 hide its answer for some pods that ask for `All` devices. It abandons the pod on every
node if on one node the devices break a constraint, and it miscounts `All` in a later alternative. Such a pod is put to
it again, one node and one choice of alternatives at a time. berth always gets the pod as written.

BERTH_DIFFERENTIAL_STATES=100 tries more states, and BERTH_DIFFERENTIAL_SEED=100 others.
"""

import itertools
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import eventually, path_of, run_berth
from random_cluster import KINDS, NODES, RandomCluster

STATES = int(os.environ.get("BERTH_DIFFERENTIAL_STATES", "6"))
FIRST_SEED = int(os.environ.get("BERTH_DIFFERENTIAL_SEED", "0"))
PROBES = 100
ABANDONED = "because a claim constraint would not be satisfied"


class Extender(BaseHTTPRequestHandler):
    def do_POST(self):
        offer = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.offers[offer["Pod"]["metadata"]["name"]] = set(offer["NodeNames"])
        refusal = json.dumps({"NodeNames": [], "FailedNodes": dict.fromkeys(offer["NodeNames"], "noted")}).encode()
        # kube-scheduler keeps retrying until it is stopped.
        with suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Length", str(len(refusal)))
            self.end_headers()
            self.wfile.write(refusal)

    def log_message(self, *_):
        pass


@pytest.fixture
def extender():
    with ThreadingHTTPServer(("127.0.0.1", 0), Extender) as server:
        server.offers = {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def stored_objects(cluster):
    lists = {kind: cluster.request("GET", path_of(kind, namespace=None)) for kind in KINDS}
    return [
        {"apiVersion": each["apiVersion"], "kind": kind, **item}
        for kind, each in lists.items()
        for item in each["items"]
    ]


def ask_kube_scheduler(cluster, extender):
    """For each waiting pod, the nodes that it fits and why the others will not do."""

    def refusals():
        waiting = cluster.items("Pod", fieldSelector="spec.nodeName=")
        conditions = {pod["metadata"]["name"]: pod["status"].get("conditions") for pod in waiting}
        return all(conditions.values()) and conditions

    # Started only now, so that its caches hold the whole state. After a refusal, PostFilter would free devices.
    process = cluster.start_kube_scheduler(
        profiles=[{"schedulerName": "berth", "plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
        extenders=[
            {"urlPrefix": f"http://127.0.0.1:{extender.server_port}", "filterVerb": "filter", "nodeCacheCapable": True}
        ],
    )
    conditions = eventually(refusals, timeout=120)
    process.kill()
    return {name: (extender.offers.get(name, set()), each[0]["message"]) for name, each in conditions.items()}


def ask_node_by_node(cluster, extender, probes):
    """As `ask_kube_scheduler`. The first choice that fits, or is abandoned at the first request, decides a node."""
    choices = {(name, node): probe.spelled_out(node) for name, probe in probes.items() for node in NODES}
    for choice in itertools.chain(*choices.values()):
        cluster.create(*choice.claims, choice.pod)
    answers = ask_kube_scheduler(cluster, extender)

    def fits(name, node):
        for choice in choices[name, node]:
            nodes, cause = answers[choice.pod["metadata"]["name"]]
            first_request = f"/{choice.claims[0]['metadata']['name']}, request request-0:"
            if nodes or (ABANDONED in cause and first_request in cause):
                return nodes == {node}
        return False

    return {name: ({node for node in NODES if fits(name, node)}, "asked node by node") for name in probes}


def with_room_only_on(node, objects):
    def full(each):
        return each | {"status": each["status"] | {"allocatable": each["status"]["allocatable"] | {"pods": "0"}}}

    return [full(each) if each["kind"] == "Node" and each["metadata"]["name"] != node else each for each in objects]


def as_documents(objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


def ask_berth(documents):
    """The node of the one waiting pod, or None and why it waits."""
    done = run_berth("plan", "-f", "-", "-o", "json", stdin=documents)
    assert done.returncode == 0, done.stderr
    plan = json.loads(done.stdout)
    assert not plan["evict"]
    (verdict,) = plan["bind"] + plan["wait"]
    return verdict.get("node"), verdict.get("message")


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + STATES))
def test_berth_and_kube_scheduler_fit_a_pod_on_the_same_nodes(cluster, extender, seed):
    generator = RandomCluster(cluster, seed)
    state = stored_objects(cluster)
    probes = {f"probe-{index}": generator.probe(f"probe-{index}") for index in range(PROBES)}
    stored = {name: cluster.create(*probe.claims, probe.pod) for name, probe in probes.items()}
    expected = ask_kube_scheduler(cluster, extender)
    hidden = {name: each for name, each in probes.items() if ABANDONED in expected[name][1] or each.falls_back_on_all()}
    if hidden:
        expected |= ask_node_by_node(cluster, extender, hidden)

    whole = as_documents(state)
    narrowed = {node: as_documents(with_room_only_on(node, state)) for node in NODES}

    def disagreement(name):
        nodes, upstream_cause = expected[name]
        probe = as_documents(stored[name])
        chosen, cause = ask_berth(whole + probe)
        if chosen is None and not nodes:
            return None
        verdicts = {node: ask_berth(narrowed[node] + probe) for node in NODES}
        if chosen in nodes and nodes == {node for node, _ in verdicts.values() if node}:
            return None
        return (
            f"{name} {probes[name].rules}\n  kube-scheduler: {sorted(nodes)}: {upstream_cause}\n"
            f"  berth: {chosen or cause}; by node: {verdicts}\n{as_documents([*probes[name].claims, probes[name].pod])}"
        )

    fitting = sum(bool(nodes) for nodes, _ in expected.values())
    assert PROBES // 5 <= fitting <= PROBES * 4 // 5, "both answers should be common"
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        disagreements = list(filter(None, pool.map(disagreement, probes)))
    assert not disagreements, "\n".join(disagreements)
