"""What the plugins and volumes of a Volcano Job give its pods, as a real API server stores it."""

import base64
import json
import subprocess

from harness import eventually, run_berth, stays
from harness import objects as o
from harness.jobs import Jobs, job, task
from observations import wait_until_deciding

CLAIM = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}


def ray_task(name, replicas):
    return task(name, replicas, {"containers": [{"name": name, "image": "example.com/ray"}]})


SUBMITTED = [
    job(
        "env", task("my-task", 2, {"initContainers": [{"name": "first", "image": "i"}]}), plugins={"env": [], "svc": []}
    ),
    job("torch", task("master"), task("worker", 2), plugins={"pytorch": ["--port=1234", "--wait-master-enabled=true"]}),
    job("mpi", task("boss"), task("worker", 2), plugins={"mpi": ["--master=boss"]}),
    job("tf", task("ps"), task("trainer", 2), plugins={"tensorflow": ["--worker=trainer"]}),
    job("ray", ray_task("head", 1), ray_task("worker", 1), plugins={"ray": [], "svc": ["--disable-network-policy"]}),
    job("disk", task(pod={"hostNetwork": True}), volumes=[{"mountPath": "/data", "volumeClaim": CLAIM}]),
]


def spec(cluster, pod):
    return cluster.get("Pod", pod)["spec"]


def container(cluster, pod):
    return spec(cluster, pod)["containers"][0]


def variables(container):
    return {each["name"]: each.get("value") or each["valueFrom"] for each in container["env"]}


def ports(container):
    return {each["name"]: each["containerPort"] for each in container["ports"]}


def check_env_and_svc(cluster):
    pod = cluster.get("Pod", "env-my-task-1")
    own = {"volcano.sh/job-name": "env", "volcano.sh/job-namespace": "default"}
    place = {"volcano.sh/queue-name": "default", "volcano.sh/task-spec": "my-task", "volcano.sh/task-index": "1"}
    assert pod["metadata"]["labels"] == own | place
    assert (pod["spec"]["hostname"], pod["spec"]["subdomain"]) == ("env-my-task-1", "env")
    for each in pod["spec"]["initContainers"] + pod["spec"]["containers"]:
        assert variables(each)["VC_TASK_INDEX"] == variables(each)["VK_TASK_INDEX"] == "1"
        assert variables(each)["VC_MY_TASK_NUM"] == {"configMapKeyRef": {"name": "env-svc", "key": "VC_MY_TASK_NUM"}}
        assert each["volumeMounts"] == [{"name": "env-svc", "mountPath": "/etc/volcano"}]
    assert cluster.get("ConfigMap", "env-svc")["data"] == {
        "my_task.host": "env-my-task-0.env\nenv-my-task-1.env",
        "VC_MY_TASK_HOSTS": "env-my-task-0.env,env-my-task-1.env",
        "VC_MY_TASK_NUM": "2",
    }
    service = cluster.get("Service", "env")["spec"]
    assert (service["clusterIP"], service["selector"]) == ("None", own)
    assert cluster.get("NetworkPolicy", "env")["spec"]["ingress"] == [{"from": [{"podSelector": {"matchLabels": own}}]}]


def check_pytorch(cluster):
    shared = {"MASTER_ADDR": "torch-master-0.torch", "MASTER_PORT": "1234", "WORLD_SIZE": "3"}
    for rank, pod in enumerate(["torch-master-0", "torch-worker-0", "torch-worker-1"]):
        assert variables(container(cluster, pod)).items() >= (shared | {"RANK": str(rank)}).items()
        assert ports(container(cluster, pod)) == {"pytorchjob-port": 1234}
    assert "initContainers" not in spec(cluster, "torch-master-0")
    (waiter,) = spec(cluster, "torch-worker-0")["initContainers"]
    assert waiter["command"][-3:] == ["torch-master-0.torch", "1234", "300"]


def check_mpi_and_ssh(cluster, folder):
    assert variables(container(cluster, "mpi-boss-0"))["MPI_HOST"] == "mpi-worker-0.mpi,mpi-worker-1.mpi"
    worker = container(cluster, "mpi-worker-0")
    assert ports(worker) == {"mpijob-port": 22}
    assert {"name": "mpi-ssh", "mountPath": "/root/.ssh", "subPath": ".ssh"} in worker["volumeMounts"]
    files = {name: base64.b64decode(text) for name, text in cluster.get("Secret", "mpi-ssh")["data"].items()}
    assert b"Host mpi-worker-1\n  HostName mpi-worker-1.mpi\n  Port 22\n" in files["config"]
    assert files["authorized_keys"] == files["id_rsa.pub"]
    assert files["id_rsa"].startswith(b"-----BEGIN RSA PRIVATE KEY-----")
    (folder / "id_rsa").write_bytes(files["id_rsa"])
    printed = subprocess.check_output(["openssl", "rsa", "-in", folder / "id_rsa", "-noout", "-modulus"], text=True)
    modulus = bytes.fromhex(printed.strip().partition("=")[2])
    wire = b"\0\0\0\7ssh-rsa" + b"\0\0\0\3\1\0\1" + b"\0\0\1\1\0" + modulus
    assert files["id_rsa.pub"] == b"ssh-rsa " + base64.b64encode(wire) + b"\n"


def check_tensorflow(cluster):
    assert json.loads(variables(container(cluster, "tf-trainer-1"))["TF_CONFIG"]) == {
        "cluster": {"ps": ["tf-ps-0.tf:2222"], "worker": ["tf-trainer-0.tf:2222", "tf-trainer-1.tf:2222"]},
        "task": {"type": "worker", "index": 1},
    }


def check_ray(cluster):
    head = container(cluster, "ray-head-0")
    assert ports(head) == {"gcs": 6379, "dashboard": 8265, "client-server": 10001}
    assert head["command"][2].startswith("ray start --head --block")
    assert container(cluster, "ray-worker-0")["command"][2] == "ray start --block --address=ray-head-0.ray:6379"
    assert cluster.get("Service", "ray-head-svc")["spec"]["selector"]["volcano.sh/task-spec"] == "head"
    assert not cluster.find("NetworkPolicy", "ray")


def check_volume_and_host_network(cluster):
    (claim,) = cluster.items("PersistentVolumeClaim")
    pod = spec(cluster, "disk-w-0")
    (volume,) = pod["volumes"]
    assert claim["metadata"]["name"].startswith("disk-pvc-")
    assert volume["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert pod["containers"][0]["volumeMounts"] == [{"name": volume["name"], "mountPath": "/data"}]
    assert pod["dnsPolicy"] == "ClusterFirstWithHostNet"


def test_a_distributed_job_finds_its_peers(cluster, scheduler, tmp_path):
    jobs = Jobs(cluster)
    cluster.create(o.node("n"), *SUBMITTED)
    scheduler.start()
    count = sum(each["replicas"] for manifest in SUBMITTED for each in manifest["spec"]["tasks"])
    eventually(lambda: len(cluster.items("Pod")), count, timeout=60)
    check_env_and_svc(cluster)
    check_pytorch(cluster)
    check_mpi_and_ssh(cluster, tmp_path)
    check_tensorflow(cluster)
    check_ray(cluster)
    check_volume_and_host_network(cluster)

    jobs.reach("mpi", "Running", running=3)
    assert jobs.status("mpi")["controlledResources"].keys() >= {"plugin-mpi", "plugin-ssh", "plugin-svc"}
    for pod in ("mpi-boss-0", "mpi-worker-0", "mpi-worker-1"):
        cluster.finish_pod(pod)
    jobs.reach("mpi", "Completed")
    eventually(
        lambda: [kind for kind, name in (("Secret", "mpi-ssh"), ("Service", "mpi")) if cluster.find(kind, name)], []
    )


def test_the_defaults_that_volcano_needs_can_be_added_without_harm(cluster, scheduler):
    jobs = Jobs(cluster)
    nameless = {"replicas": 2, "template": task()["template"]}
    volumes = [{"mountPath": "/data", "volumeClaim": CLAIM}]
    cluster.create(o.node("n"), job("j", nameless, plugins={"tensorflow": []}, volumes=volumes))
    process = scheduler.start()
    eventually(lambda: jobs.status("j").get("pending"), 2)
    (claim,) = cluster.items("PersistentVolumeClaim")
    dra = {"capability": {"a.io": {"count": 0, "capacity": {"memory": "1Gi"}}}, "guarantee": {"b.io": {"count": 2}}}
    cluster.create(o.queue("q", dra=dra, guarantee={"cpu": "1"}))

    def export():
        return run_berth("export", "volcano", "--kubeconfig", cluster.kubeconfig)

    process.terminate()
    exported = export()
    assert "Queue q: Volcano does not enforce a capability of 0 for deviceclass/a.io" in exported.stderr
    cluster.kubectl("replace", "-f", "-", stdin=exported.stdout)
    assert export().stdout == ""
    wait_until_deciding(scheduler.start())
    assert cluster.get("Queue", "q")["spec"] == {
        "capability": {"deviceclass/a.io": "0", "memory.deviceclass/a.io": "1Gi"},
        "guarantee": {"resource": {"cpu": "1", "deviceclass/b.io": "2"}},
        "weight": 1,
        "dequeueStrategy": "traverse",
    }
    assert cluster.get("VolcanoJob", "j")["spec"] == {
        "schedulerName": "volcano",
        "queue": "default",
        "maxRetry": 3,
        "minAvailable": 2,
        "plugins": {"tensorflow": [], "svc": []},
        "tasks": [nameless | {"name": "default0", "minAvailable": 2, "maxRetry": 3}],
        "volumes": [volumes[0] | {"volumeClaimName": claim["metadata"]["name"]}],
    }
    stays(lambda: jobs.state("j"), ("Pending", 0, 0))
    assert jobs.creations() == {"j-default0-0": 1, "j-default0-1": 1}


def test_the_export_keeps_the_namespaces_queue_and_names_what_volcano_ignores(cluster, scheduler):
    amounts = {"deserved": {"gpu/h100": "2"}, "guarantee": {"resource": {"gpu/all": "1"}}}
    team = o.queue("team", **amounts)
    team["metadata"]["annotations"] = {"berth.dev/allowed-namespaces": "b", "berth.dev/max-run-time": "1h"}
    nightly = {"schedule": "@yearly", "jobTemplate": {"spec": job("c", task())["spec"]}}
    cluster.patch("Namespace", "default", {"metadata": {"annotations": {o.QUEUE_ANNOTATION: "team"}}})
    cluster.create(o.node("n"), team, o.queue("other"), job("j", task()), job("k", task(), queue="other"))
    cluster.create(o.manifest("batch.volcano.sh/v1alpha1", "CronJob", "c", spec=nightly))
    process = scheduler.start()
    eventually(lambda: len(cluster.bindings()), 2)
    process.terminate()

    exported = run_berth("export", "volcano", "-o", "json", "--kubeconfig", cluster.kubeconfig)
    cluster.kubectl("replace", "-f", "-", stdin=exported.stdout)
    for kind in ("VolcanoJob", "PodGroup"):
        assert [each["spec"]["queue"] for each in cluster.items(kind)] == ["team", "other"]
    (cron,) = (each for each in json.loads(exported.stdout)["items"] if each["kind"] == "CronJob")
    assert cron["spec"]["jobTemplate"]["spec"]["queue"] == "team"
    for loss in (
        "Volcano ignores berth.dev/allowed-namespaces",
        "Volcano ignores berth.dev/max-run-time",
        "Volcano does not enforce the deserved amount gpu/h100",
        "Volcano does not enforce the guarantee gpu/all",
        "namespace default names it",
    ):
        assert f"Queue team: {loss}" in exported.stderr
