"""The Helm chart, as rendered and on a control plane. node_install/ runs its pods."""

import json
import re
import secrets
import shutil

import pytest
import yaml

from harness import CRDS, ApiError, Client, eventually, path_of, run_berth
from harness import objects as o
from harness.chart import ACCOUNTS_NAMESPACE, CHART, helm, render
from harness.jobs import job

CLASSES = {"gpu.nvidia.com", "mig.nvidia.com", "compute-domain-default-channel.nvidia.com"}
ONLY_V1BETA1 = {"resource.k8s.io/v1": False, "resource.k8s.io/v1beta1": True}
NO_CRDS = {"crds": {"enabled": False}}
EVERYTHING = NO_CRDS | {
    "image": {"repository": "example.com/berth", "digest": "sha256:" + "a" * 64},
    "imagePullSecrets": [{"name": "pull"}],
    "scheduler": {"dashboard": {"tlsSecret": "tls"}, "podLabels": {"a": "1"}, "env": [{"name": "A", "value": "b"}]},
    "agent": {"maxSurge": 3, "extraArgs": ["--a=b: c"], "driver": {"image": "example.com/driver", "args": ["init"]}},
    "monitoring": {"grafanaDashboard": True, "tlsSecret": "metrics", "labels": {"release": "prometheus"}},
}


def rendered(*flags, **values):
    """The objects by kind and name. The CRDs are left out unless asked for."""
    objects = filter(None, yaml.load_all(render(*flags, values=NO_CRDS | values), yaml.CSafeLoader))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def named(objects, kind):
    return {name for each, name in objects if each == kind}


def pod_spec(objects, kind, name):
    return objects[kind, name]["spec"]["template"]["spec"]


def grants(account, **values):
    """Each as "VERB RESOURCE"."""
    roles = [each for (kind, name), each in rendered(**values).items() if kind.endswith("Role") and name == account]
    rules = [rule for role in roles for rule in role["rules"]]
    return {f"{verb} {resource}" for rule in rules for verb in rule["verbs"] for resource in rule["resources"]}


def test_it_is_well_formed_and_has_the_programs_version():
    helm("lint", "--strict", CHART)
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] in run_berth("--version").stdout.split()


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("scheduler.replica=3", "replica"),
        ("scheduler.replicas=two", "replicas"),
        ("agent.maxSurge=0", "maxSurge"),
        ("agent.config.parts.plugin=off", "plugin"),
        ("agent.nodeSelector.gpu=true", "gpu"),
        ("image.digest=latest", "digest"),
    ],
)
def test_a_bad_value_is_named(setting, complaint):
    with pytest.raises(AssertionError, match=f"(?s)schema.*{complaint}"):
        render(f"--set={setting}")


def test_the_scheduler_reads_the_configuration_that_the_values_spell(tmp_path):
    values = tmp_path / "values.yaml"
    values.write_text("scheduler: {config: {reclaim: off, searchBudget: 10000000}}\nagent: {config: null}")
    config = tmp_path / "config.yaml"
    config.write_text(rendered(f"--values={values}")["ConfigMap", "berth-scheduler"]["data"]["config.yaml"])
    assert yaml.safe_load(config.read_text()) == {"reclaim": "off", "searchBudget": 10_000_000}
    result = run_berth("plan", f"--config={config}", "-f", "-", stdin=json.dumps(o.node("n")))
    assert (result.returncode, result.stderr) == (0, "")


def test_only_the_parts_that_are_on_get_permissions():
    scheduler, agent = grants("berth-scheduler"), grants("berth-agent")
    assert {"patch resourceclaims/binding", "get secrets"} <= scheduler
    assert "associated-node:patch resourceclaims/driver" in agent
    assert not [each for each in scheduler | agent if "*" in each or each == "list secrets"]
    assert "get secrets" not in grants("berth-scheduler", scheduler={"config": {"controllers": {"jobs": False}}})
    reviews, opened = {"create tokenreviews", "create subjectaccessreviews"}, {"insecureMetrics": True}
    assert scheduler - grants("berth-scheduler", monitoring=opened) == reviews
    assert agent - grants("berth-agent", monitoring=opened) == reviews
    assert grants("berth-scheduler", monitoring=opened, scheduler={"dashboard": {"tlsSecret": "tls"}}) == scheduler
    assert grants("berth-agent", agent={"config": {"evictOnFailure": True}}) - agent == {"create pods/eviction"}
    idle = grants("berth-agent", agent={"gpu": False, "config": {"parts": {"tuning": False, "topology": False}}})
    assert {each for each in idle if not each.startswith(("list", "watch"))} == {"create events"} | reviews


def test_the_agent_follows_its_selector_and_can_leave_the_gpus_to_others():
    objects = rendered()
    assert pod_spec(objects, "DaemonSet", "berth-agent")["nodeSelector"] == {"kubernetes.io/os": "linux"}
    assert named(objects, "DeviceClass") == CLASSES

    objects = rendered(agent={"gpu": False, "nodeSelector": {"pool": "gpu"}, "config": {"parts": {"metrics": True}}})
    assert pod_spec(objects, "DaemonSet", "berth-agent")["nodeSelector"]["pool"] == "gpu"
    parts = yaml.safe_load(objects["ConfigMap", "berth-agent"]["data"]["config.yaml"])["parts"]
    assert {name for name, on in parts.items() if not on} == {"labels", "status", "health", "plugin", "computeDomains"}
    assert not named(objects, "DeviceClass")
    assert not [name for _, name in rendered(agent={"enabled": False}) if "agent" in name or name in CLASSES]


def test_agents_overlap_only_where_the_kubelet_allows_it():
    def strategy(version):
        return rendered(f"--kube-version={version}")["DaemonSet", "berth-agent"]["spec"]["updateStrategy"]

    assert strategy("1.33.1-eks-a1b2c3") == {"rollingUpdate": {"maxSurge": "10%", "maxUnavailable": 0}}
    assert strategy("1.32.4") == {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "10%"}}


def test_an_update_of_the_agent_never_stops_a_resident_driver():
    objects = rendered(agent={"driver": {"image": "example.com/driver"}})
    assert objects["DaemonSet", "berth-driver"]["spec"]["updateStrategy"] == {"type": "OnDelete"}
    config = yaml.safe_load(objects["ConfigMap", "berth-scheduler"]["data"]["config.yaml"])
    assert config == {"profiles": {"driverDaemonSet": "default/berth-driver"}}
    by_hand = rendered(agent={"driver": {"image": "example.com/driver", "autoUpgrade": False, "args": ["new"]}})
    assert yaml.safe_load(by_hand["ConfigMap", "berth-scheduler"]["data"]["config.yaml"]) == {}
    first, second = (each["DaemonSet", "berth-driver"]["spec"]["template"]["metadata"] for each in (objects, by_hand))
    assert first["annotations"] != second["annotations"]
    mounts = {
        each["mountPath"] for each in pod_spec(objects, "DaemonSet", "berth-driver")["containers"][0]["volumeMounts"]
    }
    assert {"/lib/firmware", "/sys/module/firmware_class/parameters/path"} <= mounts
    assert "initContainers" not in pod_spec(objects, "DaemonSet", "berth-agent")

    objects = rendered(agent={"driver": {"image": "example.com/installer", "resident": False}})
    assert named(objects, "DaemonSet") == {"berth-agent"}
    assert pod_spec(objects, "DaemonSet", "berth-agent")["initContainers"][0]["image"] == "example.com/installer"


def test_monitoring_is_installed_as_the_files_have_it():
    objects = rendered(monitoring={"podMonitor": True, "alerts": True, "grafanaDashboard": True})
    files = CHART / "monitoring"
    assert objects["PrometheusRule", "berth-monitoring"]["spec"] == yaml.safe_load((files / "alerts.yaml").read_text())
    assert objects["ConfigMap", "berth-monitoring"]["data"]["berth.json"] == (files / "grafana.json").read_text()
    selector = objects["PodMonitor", "berth-monitoring"]["spec"]["selector"]["matchLabels"]
    for workload in (objects["Deployment", "berth-scheduler"], objects["DaemonSet", "berth-agent"]):
        assert selector.items() <= workload["spec"]["template"]["metadata"]["labels"].items()


@pytest.mark.parametrize(
    ("values", "scheme", "flags"),
    [
        ({}, "https", set()),
        ({"tlsSecret": "tls"}, "https", {"--tls-cert", "--tls-key"}),
        ({"insecureMetrics": True}, "http", {"--insecure-metrics"}),
    ],
)
def test_the_probes_and_the_pod_monitor_speak_as_the_port_does(values, scheme, flags):
    objects = rendered(monitoring={"podMonitor": True} | values)
    (endpoint,) = objects["PodMonitor", "berth-monitoring"]["spec"]["podMetricsEndpoints"]
    assert (endpoint.get("scheme", "http"), "authorization" in endpoint) == (scheme, scheme == "https")
    assert ("ca" in endpoint.get("tlsConfig", {})) == ("tlsSecret" in values)
    for spec in (pod_spec(objects, "Deployment", "berth-scheduler"), pod_spec(objects, "DaemonSet", "berth-agent")):
        (container,) = spec["containers"]
        probes = [container[f"{kind}Probe"]["httpGet"]["scheme"] for kind in ("startup", "liveness", "readiness")]
        assert probes == [scheme.upper()] * 3
        assert {each.partition("=")[0] for each in container["args"] if each.startswith(("--tls", "--ins"))} == flags


def test_nothing_that_holds_users_objects_can_be_pruned():
    objects = rendered(crds={"enabled": True})
    assert not named(objects, "Namespace")
    assert len(named(objects, "CustomResourceDefinition")) == len(list(CRDS.iterdir()))
    for name in named(objects, "CustomResourceDefinition"):
        annotations = objects["CustomResourceDefinition", name]["metadata"]["annotations"]
        assert "helm.sh/hook" not in annotations, "Argo CD deletes hooks"
        assert annotations["helm.sh/resource-policy"] == "keep", name
        assert annotations["argocd.argoproj.io/sync-options"] == "Prune=false,Delete=false", name
        assert annotations["kustomize.toolkit.fluxcd.io/prune"] == "disabled", name


def test_the_api_server_takes_every_object_and_the_scheduler_is_a_restricted_pod(cluster):
    cluster.create(o.namespace("strict", labels={"pod-security.kubernetes.io/enforce": "restricted"}))
    cluster.kubectl("create", "--dry-run=server", "-f", "-", stdin=helm("template", "all", CHART, values=EVERYTHING))
    spec = pod_spec(rendered(), "Deployment", "berth-scheduler")
    cluster.create(o.manifest("v1", "Pod", "scheduler", {"namespace": "strict"}, spec=spec))
    assert spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"]

    account = f"--service-account={ACCOUNTS_NAMESPACE}/berth-scheduler"
    assert "has every permission" in run_berth("doctor", f"--kubeconfig={cluster.kubeconfig}", account).stdout


def test_an_agent_may_change_only_its_own_node(cluster):
    policy = render(f"--namespace={ACCOUNTS_NAMESPACE}", "--show-only=templates/own-node-policy.yaml")
    cluster.kubectl("create", "--validate=false", "-f", "-", stdin=policy)
    cluster.create(o.node("n1"), o.node("n2"))
    account = {"serviceAccountName": "berth-agent", "namespace": ACCOUNTS_NAMESPACE}
    cluster.create(o.pod("agent", nodeName="n1", **account))
    bound = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "agent"}}}
    token = cluster.request("POST", path_of("ServiceAccount", "berth-agent/token", ACCOUNTS_NAMESPACE), bound)
    agent = Client(cluster.port, cluster.ca_file, token["status"]["token"])

    def writes_of(node):
        lease = o.manifest("coordination.k8s.io/v1", "Lease", f"berth-gpu-usage-{node}", {"namespace": "kube-system"})
        yield lambda: agent.patch("Node", node, {"metadata": {"labels": {"a": "b"}}})
        yield lambda: agent.create(lease)
        yield lambda: agent.create(o.resource_slice(node, [o.gpu(0)]) | {"metadata": {"name": node}})
        yield lambda: agent.delete("ResourceSlice", node)

    def refusal(write):
        try:
            write()
        except ApiError as error:
            return "may change only the objects of that node" in error.body or error.body
        return False

    eventually(lambda: refusal(next(writes_of("n2"))), True)
    assert [refusal(write) for write in writes_of("n1")] == [False] * 4
    cluster.create(o.resource_slice("n2", [o.gpu(0)]) | {"metadata": {"name": "n2"}})
    assert [refusal(write) for write in writes_of("n2")] == [True] * 4
    agent.disconnect()


def foreign_crd(file):
    """As another project would install it: without our label, and with a schema of its own."""
    crd = yaml.safe_load((CRDS / file).read_text())
    crd["metadata"] = {"name": crd["metadata"]["name"]}
    for version in crd["spec"]["versions"]:
        version["schema"] = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return crd


def older_chart(folder):
    """It lacks one CRD, and a field of another."""
    chart = shutil.copytree(CHART, folder / "berth", symlinks=True)
    (chart / "crds/commands.yaml").unlink()
    crd = yaml.safe_load((CRDS / "podgroups.yaml").read_text())
    del crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["minResources"]
    (chart / "crds/podgroups.yaml").write_text(json.dumps(crd))
    return chart


def with_crds_in_its_manifest(chart):
    """As the first release had them."""
    (chart / "templates/crd-policy.yaml").unlink()
    template = '{{- range $text := .Files.Glob "files/crds/*.yaml" }}\n---\n{{ toString $text }}\n{{- end }}'
    (chart / "templates/crds.yaml").write_text(template)
    return chart


def test_no_way_back_takes_a_field_from_users_objects(new_cluster, tmp_path):
    cluster = new_cluster(install_crds=False, install_accounts=False)
    target = [f"--kubeconfig={cluster.kubeconfig}", "--namespace=kube-system"]
    first, older = with_crds_in_its_manifest(older_chart(tmp_path / "first")), older_chart(tmp_path / "older")
    helm("install", "berth", first, *target)
    helm("upgrade", "berth", older, *target)
    # The CRDs are the same so far, so nothing stands in the way.
    helm("rollback", "berth", 1, *target)
    helm("upgrade", "berth", older, *target)
    (early,) = cluster.create(o.pod_group("early", 1))
    helm("upgrade", "berth", CHART, *target)
    cluster.create(o.pod_group("group", 1))

    def touched(**spec):
        """A write is what makes a loss permanent."""
        changes = {"metadata": {"labels": {"at": secrets.token_hex(4)}}, "spec": spec}
        return cluster.patch("PodGroup", "group", changes)["spec"].get("minResources")

    def assert_nothing_is_lost():
        crd = cluster.get("CustomResourceDefinition", "podgroups.scheduling.volcano.sh")
        assert (
            "minResources"
            in crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
        )
        assert touched() == {"cpu": "1"}
        assert cluster.get("PodGroup", "early")["metadata"]["uid"] == early["metadata"]["uid"]
        assert cluster.find("CustomResourceDefinition", "commands.bus.volcano.sh")

    eventually(lambda: touched(minResources={"cpu": "1"}))
    helm("rollback", "berth", *target)
    assert_nothing_is_lost()
    assert "podgroups.scheduling.volcano.sh has fields" in helm("upgrade", "berth", older, *target)
    assert_nothing_is_lost()

    # The policy sees the deepest field too, and lets a schema pass that keeps unknown fields.
    crd = yaml.safe_load((CRDS / "jobs.yaml").read_text())
    apply = ["apply", "--server-side", "--force-conflicts", "--dry-run=server", "-f", "-"]
    task = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["tasks"]["items"]
    topology = task["properties"]["partitionPolicy"]["properties"]["networkTopology"] = {"type": "object"}
    topology["properties"] = {"mode": {"type": "string"}}
    with pytest.raises(AssertionError, match="would drop fields from every stored Job"):
        cluster.kubectl(*apply, stdin=json.dumps(crd))
    topology["x-kubernetes-preserve-unknown-fields"] = True
    cluster.kubectl(*apply, stdin=json.dumps(crd))

    for _ in range(2):
        with pytest.raises(AssertionError, match="would drop fields from every stored PodGroup"):
            helm("rollback", "berth", 1, *target)
        assert_nothing_is_lost()
    helm("upgrade", "berth", CHART, *target)
    assert_nothing_is_lost()
    # Helm 3 could not apply one.
    assert "CustomResourceDefinition" not in helm("get", "hooks", "berth", *target)


def test_it_installs_upgrades_and_leaves_beside_other_projects_objects(new_cluster, tmp_path):
    # As on Kubernetes 1.32.
    cluster = new_cluster(install_crds=False, install_accounts=False, feature_gates={}, runtime_config=ONLY_V1BETA1)
    target = [f"--kubeconfig={cluster.kubeconfig}", "--namespace=berth-system"]
    classes = path_of("DeviceClass", api_version="resource.k8s.io/v1beta1")
    their_class = o.device_class("gpu.nvidia.com") | {"apiVersion": "resource.k8s.io/v1beta1"}
    theirs = cluster.create(foreign_crd("queues.yaml"), foreign_crd("computedomains.yaml"), their_class)

    def class_names():
        return {each["metadata"]["name"] for each in cluster.request("GET", classes)["items"]}

    def assert_theirs_are_untouched():
        for each in theirs:
            now = cluster.request("GET", path_of(each["kind"], each["metadata"]["name"], None, each["apiVersion"]))
            assert (now["spec"], now["metadata"].get("labels")) == (each["spec"], None)

    notes = helm("install", "berth", older_chart(tmp_path), *target, "--create-namespace")
    assert re.findall(r"The CRD (\w+)", notes) == ["computedomains", "queues"]
    assert class_names() == CLASSES
    cluster.kubectl("wait", "--for=condition=Established", "crds", "--all")
    users = cluster.create(o.queue("team"), o.pod_group("group", 1), job("train"))

    def resources_are_kept():
        (group,) = cluster.create(o.pod_group("probe", 1, minResources={"cpu": "1"}))
        cluster.delete("PodGroup", "probe")
        return "minResources" in group["spec"]

    assert not resources_are_kept()
    helm("upgrade", "berth", CHART, *target)
    eventually(resources_are_kept)
    assert class_names() == CLASSES

    helm("uninstall", "berth", *target)
    assert class_names() == {"gpu.nvidia.com"}
    assert len(cluster.items("CustomResourceDefinition")) == len(list(CRDS.iterdir()))
    assert_theirs_are_untouched()
    kept = [each for kind in ("Queue", "PodGroup", "VolcanoJob") for each in cluster.items(kind)]
    assert [each["metadata"]["uid"] for each in kept] == [each["metadata"]["uid"] for each in users]

    assert re.findall(r"The CRD (\w+)", helm("install", "berth", CHART, *target)) == ["computedomains", "queues"]
