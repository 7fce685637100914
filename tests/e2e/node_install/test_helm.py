"""The chart and the image on a real kubelet: over a running 0.1.0, and afresh. The GPUs and their driver are stand-ins.

BERTH_RELEASED_IMAGE names the archive that 0.1.0's `./dev package` made. Without it, the old chart runs today's image.
"""

import http.client
import json
import os
import ssl
import subprocess
from pathlib import Path

import pytest
import yaml

from harness import ROOT, Cluster, Options, eventually, program
from harness import objects as o
from harness.chart import CHART, helm, make_package
from harness.gpu_host import GpuHost
from harness.gpu_node import DRIVER_ROOT, GPU_CLASS
from harness.images import BUSYBOX
from harness.node import NODE, Node, cluster_options, is_isolated, shell_pod

NAMESPACE = "berth-system"
PATIENCE = 180
RELEASED_CHART = ROOT / "tests/e2e/released/berth-0.1.0.tgz"
VERSION = yaml.safe_load((CHART / "Chart.yaml").read_text())["version"]
GANG = ("train-0", "train-1")
CONTROLLERS = [
    f"{name}-controller"
    for name in (
        *("daemonset", "deployment", "replicaset", "garbage-collector", "resourceclaim"),
        *("serviceaccount", "root-ca-certificate-publisher", "clusterrole-aggregation"),
    )
]


def options():
    """With no kube-proxy, pods find the API server because the Service `kubernetes` has their gateway's address."""
    flags = ["--bind-address=0.0.0.0", "--service-cluster-ip-range=203.0.113.0/24"]
    flags += cluster_options().apiserver_flags
    return Options(
        apiserver_flags=flags, port=443, admit_service_accounts=True, install_crds=False, install_accounts=False
    )


def start_controllers(cluster):
    """They also give each namespace the authority that its pods trust."""
    flags = [f"--kubeconfig={cluster.kubeconfig}", f"--root-ca-file={cluster.ca_file}", "--secure-port=0"]
    flags += ["--leader-elect=false", f"--controllers={','.join(CONTROLLERS)}"]
    cluster.spawn("kube-controller-manager", [program("kube-controller-manager"), *flags])


@pytest.fixture
def node(tmp_path):
    if not is_isolated():
        pytest.skip("needs the isolation of ./dev test node")
    image = make_package("image", tmp_path)
    with Cluster(options()) as cluster:
        start_controllers(cluster)
        cluster.start_kube_scheduler()
        with Node(cluster) as started:
            started.import_image(image.read_bytes())
            yield started
            # pytest shows this if the test has failed.
            print(cluster.kubectl("get", "pods,events", "--all-namespaces"))
            for pod in own_pods(cluster):
                print(cluster.kubectl("logs", "--ignore-errors", "--tail=40", f"--namespace={NAMESPACE}", pod))


def own_pods(cluster, component=None):
    selector = "app.kubernetes.io/component" + (f"={component}" if component else "")
    return {pod["metadata"]["name"]: pod for pod in cluster.items("Pod", NAMESPACE, labelSelector=selector)}


def log_of(cluster, pod):
    return cluster.kubectl("logs", f"--namespace={NAMESPACE}", pod)


def leader(cluster):
    return cluster.get("Lease", "berth", "kube-system")["spec"].get("holderIdentity", "")


def state_of_gang(cluster):
    """Whatever a disturbance would change."""
    pods = [cluster.get("Pod", name) for name in GANG]
    claims = [each for each in cluster.items("ResourceClaim") if each["metadata"]["name"].startswith(GANG)]
    return (
        [(pod["metadata"]["uid"], pod["metadata"].get("deletionTimestamp"), pod["status"]["phase"]) for pod in pods],
        [(each["containerID"], each["state"]) for pod in pods for each in pod["status"]["containerStatuses"]],
        [(each["status"]["allocation"], each["status"]["reservedFor"]) for each in claims],
    )


def run_gpu_pod(node, name):
    node.cluster.create(shell_pod(name, "ls /dev | grep -c '^nvidia[0-9]'", template="gpu"))
    node.await_phase("Succeeded", name)
    assert node.logs(name) == "1\n"


def make_tls_secret(cluster, name):
    certificate, key = cluster.dir / "dashboard.crt", cluster.dir / "dashboard.key"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=dashboard"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    cluster.kubectl("create", "secret", "tls", name, f"--namespace={NAMESPACE}", "--cert", certificate, "--key", key)
    trust = ssl.create_default_context(cafile=certificate)
    trust.check_hostname = False
    return trust


def status_of(pod, port, path, trust, token):
    connection = http.client.HTTPSConnection(pod["status"]["podIP"], port, context=trust, timeout=60)
    connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
    with connection.getresponse() as answer:
        return answer.status


def values_for_release(node, values):
    if archive := os.environ.get("BERTH_RELEASED_IMAGE"):
        node.import_image(Path(archive).read_bytes())
        return values
    # That chart's probes speak plain HTTP.
    plain = {"extraArgs": ["--insecure-metrics"]}
    return {"image": values["image"] | {"tag": VERSION}, "scheduler": plain, "agent": values["agent"] | plain}


def test_install_upgrade_and_uninstall(node):
    cluster = node.cluster
    host = GpuHost(DRIVER_ROOT, 4)
    target = [f"--kubeconfig={cluster.kubeconfig}", f"--namespace={NAMESPACE}", "--wait", f"--timeout={PATIENCE}s"]
    values = {
        "image": {"pullPolicy": "Never"},
        "agent": {
            "config": {"assumeCDI": True, "guardToolkit": False},
            "env": [{"name": name, "value": f"/host{folder}"} for name, folder in host.env.items()],
            "driver": {"image": BUSYBOX, "pullPolicy": "Never"},
        },
    }

    helm("install", "berth", RELEASED_CHART, "--create-namespace", *target, values=values_for_release(node, values))
    schedulers = own_pods(cluster, "scheduler")
    assert len(schedulers) == 2
    assert eventually(lambda: leader(cluster)).startswith(tuple(schedulers))
    cluster.create(o.claim_template("gpu", o.request(device_class=GPU_CLASS)), o.queue("team"))
    cluster.create(o.pod_group("train", 2, "team"), *(shell_pod(name, group="train", template="gpu") for name in GANG))
    node.await_phase("Running", *GANG)
    assert cluster.get("Node", NODE)["metadata"]["labels"]["nvidia.com/gpu.count"] == "4"
    eventually(lambda: "volcano" in str(cluster.get("ClusterRole", "admin")["rules"]))
    gang, old_pods, driver = state_of_gang(cluster), own_pods(cluster), own_pods(cluster, "driver")

    trust = make_tls_secret(cluster, "tls")
    values |= {"logFormat": "json", "scheduler": {"config": {"reclaim": "strict"}, "dashboard": {"tlsSecret": "tls"}}}
    values["agent"]["config"]["metrics"] = {"reportEvery": "1s", "sampleEvery": "500ms"}
    # The driver's pod is left as it is, and a plain --wait would wait for it to be replaced.
    helm("upgrade", "berth", CHART, *target, "--wait=legacy", values=values)
    eventually(lambda: own_pods(cluster).keys() & old_pods.keys(), driver.keys(), timeout=PATIENCE)
    run_gpu_pod(node, "after")
    for pod in (own_pods(cluster, "scheduler") | own_pods(cluster, "agent")).values():
        assert pod["spec"]["containers"][0]["image"] == f"localhost/berth:{VERSION}"
    # The new CRDs have come, and the gang that was already running is counted.
    eventually(lambda: "train" in str(cluster.items("UsageRecord", "kube-system")), timeout=PATIENCE)
    eventually(lambda: cluster.find("Lease", f"berth-gpu-usage-{NODE}", "kube-system"))
    assert state_of_gang(cluster) == gang
    for name, pod in own_pods(cluster).items():
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0, name
        assert "forbidden" not in log_of(cluster, name).lower(), name
    (leading,) = [name for name in own_pods(cluster, "scheduler") if leader(cluster).startswith(name)]
    messages = [json.loads(line)["message"] for line in log_of(cluster, leading).splitlines()]
    assert any("reclaim=strict" in message for message in messages)
    viewers = {cluster.token: 200, "nobody": 401}
    leading_pod, (agent,) = own_pods(cluster)[leading], own_pods(cluster, "agent").values()
    assert {token: status_of(leading_pod, 8471, "/data/state", trust, token) for token in viewers} == viewers
    # The metrics' certificates are self-signed.
    trust.verify_mode = ssl.CERT_NONE
    for pod, port in ((leading_pod, 8470), (agent, 9400)):
        assert {token: status_of(pod, port, "/metrics", trust, token) for token in viewers} == viewers

    helm("uninstall", "berth", *target)
    eventually(lambda: own_pods(cluster), {}, timeout=PATIENCE)
    assert state_of_gang(cluster) == gang
    assert cluster.find("Queue", "team")
    assert cluster.find("PodGroup", "train")

    helm("install", "berth", CHART, *target, values=values)
    run_gpu_pod(node, "afresh")
    assert state_of_gang(cluster) == gang
