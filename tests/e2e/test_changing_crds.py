"""CRDs that are installed, changed and removed while berth runs."""

from harness import CRDS, Scheduler, eventually
from harness import objects as o
from harness.domains import compute_domain
from harness.jobs import Jobs, command, job, task
from harness.ray import RAY, install_ray_crds
from harness.tuned_host import profile
from observations import events, status, wait_until_deciding, why

PATIENCE = 90


def use_every_kind(cluster, tag):
    """Makes an object of each kind, and waits for what berth does only if it has read that object."""
    hypernode = {"tier": 1, "members": [{"type": "Node", "selector": {"exactMatch": {"name": "n"}}}]}
    cpus = [{"name": "cpu", "capacity": "8", "allocatable": "8", "available": "8"}]
    numa = {
        "attributes": [{"name": "topologyManagerPolicy", "value": "single-numa-node"}],
        "zones": [{"name": f"node-{index}", "type": "Node", "resources": cpus} for index in range(2)],
    }
    head = {"suspend": True, "headGroupSpec": {"template": {"spec": o.pod("head")["spec"]}}}
    queued = {"labels": {"volcano.sh/queue-name": tag}}
    cluster.create(
        o.queue(tag),
        job(tag, task(replicas=2), queue=tag),
        o.manifest("topology.volcano.sh/v1alpha1", "HyperNode", tag, spec=hypernode),
        o.manifest("topology.node.k8s.io/v1alpha2", "NodeResourceTopology", "n", **numa),
        o.manifest(RAY, "RayCluster", tag, queued, spec=head),
        o.manifest(RAY, "RayJob", f"{tag}-job", queued, spec={"suspend": True, "rayClusterSpec": head}),
        compute_domain(tag, f"{tag}-channel"),
        profile(tag),
    )
    idle, _ = cluster.create(o.queue(f"{tag}-idle"), o.namespace(tag))
    cluster.create(command("CloseQueue", idle))
    Jobs(cluster).reach(tag, "Running", running=2)
    for read, expected in [
        (lambda: status(cluster, "Queue", tag).get("running"), 1),
        (lambda: status(cluster, "Queue", f"{tag}-idle").get("state"), "Closed"),
        (lambda: status(cluster, "HyperNode", tag).get("nodeCount"), 1),
        (lambda: cluster.get("RayCluster", tag)["spec"]["suspend"], False),
        (lambda: cluster.get("RayJob", f"{tag}-job")["spec"]["suspend"], False),
        (lambda: bool(cluster.find("ResourceClaimTemplate", f"{tag}-channel")), True),
        (lambda: bool(status(cluster, "PerformanceProfile", tag).get("conditions")), True),
    ]:
        eventually(read, expected, timeout=PATIENCE)
    wide = {"name": "main", "image": "i", "resources": {"limits": {"cpu": "9", "memory": "1Gi"}}}
    cluster.create(o.pod(f"{tag}-wide", containers=[wide]))
    eventually(lambda: "NUMA" in why(cluster, f"{tag}-wide"))


def test_every_crd_may_come_late_go_and_come_again(new_cluster):
    cluster = new_cluster(install_crds=False)
    cluster.create(o.node("n"))
    process = wait_until_deciding(Scheduler(cluster).start())
    cluster.install_crds()
    install_ray_crds(cluster)
    use_every_kind(cluster, "first")

    def job_pods():
        pods = cluster.items("Pod", labelSelector="volcano.sh/job-name=first")
        return {(pod["metadata"]["uid"], pod["metadata"].get("deletionTimestamp")) for pod in pods}

    running = job_pods()
    names = [each["metadata"]["name"] for each in cluster.items("CustomResourceDefinition")]
    assert (len(running), len(names)) == (2, len(list(CRDS.iterdir())) + 2)
    # The groups go while their Job remains, and the queues while their pods do.
    for batch in (["podgroups.scheduling.volcano.sh"], ["queues.scheduling.volcano.sh"], names):
        present = [name for name in batch if cluster.find("CustomResourceDefinition", name)]
        for name in present:
            cluster.delete("CustomResourceDefinition", name)
        for name in present:
            eventually(lambda name=name: process.log().count(f"does not serve {name};"), 2, timeout=PATIENCE)
        cluster.create(o.pod(probe := f"after-{batch[0]}"))
        eventually(lambda probe=probe: probe in cluster.bindings())
        assert job_pods() == running
    eventually(lambda: "first-wide" in cluster.bindings())

    cluster.install_crds()
    install_ray_crds(cluster)
    use_every_kind(cluster, "second")
    assert (job_pods(), events(cluster, "Evict"), process.running) == (running, [], True)


def test_status_is_still_written_when_a_crd_gains_and_loses_the_subresource(new_cluster):
    cluster = new_cluster()
    name = "podgroups.scheduling.volcano.sh"
    (version,) = cluster.get("CustomResourceDefinition", name)["spec"]["versions"]
    cluster.create(o.node("n"))
    process = wait_until_deciding(Scheduler(cluster).start())

    def serves_status():
        resources = cluster.request("GET", "/apis/scheduling.volcano.sh/v1beta1")["resources"]
        return any(each["name"] == "podgroups/status" for each in resources)

    for group, subresources in (("gained", {"status": {}}), ("lost", {})):
        cluster.patch(
            "CustomResourceDefinition", name, {"spec": {"versions": [version | {"subresources": subresources}]}}
        )
        eventually(serves_status, bool(subresources))
        cluster.create(*o.gang(group, 1))
        eventually(
            lambda group=group: status(cluster, "PodGroup", group).get("phase") in ("Inqueue", "Running"),
            timeout=PATIENCE,
        )
    assert process.running
