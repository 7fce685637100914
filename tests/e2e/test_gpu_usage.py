"""What pods do with their GPUs: metrics, `berth top`, and the clean-up of idle workloads. NVML is the fake."""

import json
import re
import uuid
from pathlib import Path

from harness import eventually, run_berth, stays
from harness import objects as o
from harness.agent import fetch, gpu_worker, hold, series, start_agent
from harness.gpu_host import GpuHost, a100
from observations import events, pod_names

QUICK = {"sampleEvery": "200ms", "reportEvery": "500ms"}
LIMIT = "berth.dev/cleanup-after-gpus-idle"
GI = 1 << 30


def process(host, pid, pod, **fields):
    unit = pod["metadata"]["uid"].replace("-", "_")
    host.write(f"proc/{pid}/cgroup", f"0::/kubepods.slice/kubepods-pod{unit}.slice/cri-containerd-1.scope\n")
    return {"pid": pid, "memoryMiB": 1024, **fields}


def values(agent, name, **labels):
    return [value for _, value in series(agent, name, **labels)]


def top(cluster, *flags):
    return run_berth("top", f"--kubeconfig={cluster.kubeconfig}", *flags).stdout


def test_errors_links_and_throttling_are_counted_and_a_pod_is_not_charged_for_the_page_cache(cluster, tmp_path):
    fields = {"3": 7, "6": 1, "52": 9, "74": 5 * 10**9, "138": 3}
    host = GpuHost(tmp_path, [a100(0, fields=fields, ownNumaNode=2, cachedMiB=20480), a100(1)])
    host.gpus[0]["readings"]["throttleReasons"] = 4
    cluster.create(gpu_worker())
    host.change(0, processes=[process(host, 100, hold(cluster, "next", "gpu-0"))])
    agent = start_agent(cluster, host, metrics=QUICK)
    eventually(lambda: values(agent, "berth_pod_gpu_memory_used_bytes"), [GI])
    wanted = {"ECC_SBE_VOL_TOTAL": [7], "ECC_DBE_AGG_TOTAL": [1], "NVLINK_REPLAY_ERROR_COUNT_TOTAL": [9]}
    wanted |= {
        "POWER_VIOLATION": [5e9],
        "THERMAL_VIOLATION": [],
        "CLOCK_THROTTLE_REASONS": [4],
        "MEMORY_TEMP": [38, 38],
    }
    assert {name: values(agent, f"DCGM_FI_DEV_{name}") for name in wanted} == wanted
    assert values(agent, "berth_gpu_nvlink_sent_bytes_total") == [3072]


def test_metrics_and_top_tell_each_pods_use(cluster, tmp_path):
    host = GpuHost(tmp_path, [a100(index, gpm=index == 0, mig=index == 3) for index in range(8)])
    instance = {"id": 5, "profile": 9, "start": 4, "uuid": "MIG-1"}
    (host.folder / "state.json").write_text(json.dumps({host.gpus[3]["uuid"]: {"instances": [instance]}}))
    cluster.create(gpu_worker(), o.pod("unseen", gpus=2, nodeName="n2"))
    busy, wasteful = hold(cluster, "busy", "gpu-0"), hold(cluster, "wasteful", "gpu-1")
    slices = [
        hold(cluster, name, "gpu-2", shareID=str(uuid.uuid4()), consumedCapacity={"memory": "2Gi"})
        for name in ("left", "right")
    ]
    part = hold(cluster, "part", "gpu-3-mig-3g20gb-9-4")
    host.change(0, processes=[process(host, 100, busy, utilization=90, memoryMiB=30720)])
    host.change(1, processes=[process(host, 101, wasteful, utilization=5, memoryMiB=3072)])
    host.change(2, processes=[process(host, 102, slices[0], utilization=40), process(host, 103, slices[1])])
    host.change(3, processes=[process(host, 104, part, gpuInstance=5)])
    agent = start_agent(cluster, host, metrics=QUICK)

    eventually(lambda: len(series(agent, "DCGM_FI_DEV_FB_USED", namespace="default")), 5)
    ((labels, value),) = series(agent, "DCGM_FI_DEV_GPU_UTIL", pod="busy")
    wanted = {"gpu": "0", "UUID": host.gpus[0]["uuid"], "device": "nvidia0", "Hostname": "n1", "container": "main"}
    assert value == 90 and wanted.items() <= labels.items() and labels["pci_bus_id"] == "00000000:11:00.0"
    assert values(agent, "DCGM_FI_DEV_POWER_USAGE", gpu="7") == [61.5]
    assert values(agent, "DCGM_FI_DEV_FB_USED", GPU_I_PROFILE="3g.20gb", GPU_I_ID="5", pod="part") == [1024]
    eventually(lambda: values(agent, "DCGM_FI_PROF_GR_ENGINE_ACTIVE"), [0.9])
    assert [values(agent, "berth_pod_gpu_utilization_ratio", pod=pod) for pod in ("left", "right", "part")] == [
        [0.4],
        [0],
        [],
    ]
    assert "# TYPE DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION counter" in fetch(agent, "/metrics")

    def rows():
        return {
            row["pod"].split("/")[1]: row for row in json.loads(top(cluster, "-ojson", "--advise-after=0s"))["pods"]
        }

    eventually(lambda: sum("memoryUsedBytes" in row for row in rows().values()), 5)
    shown = rows()
    assert {pod: row["advisedMemorySlice"] for pod, row in shown.items() if "advisedMemorySlice" in row} == {
        "wasteful": "4Gi"
    }
    assert (shown["left"]["memoryGrantedBytes"], shown["left"]["memoryUsedBytes"]) == (2 * GI, GI)
    assert [pod for pod, row in shown.items() if "idleSeconds" in row] == ["right"]
    assert shown["unseen"] == {"pod": "default/unseen", "node": "n2", "gpus": 2}
    assert re.search(r"busy +n1 +1 +90% +40.0Gi +30.0Gi", top(cluster))

    peak_kib = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{agent.pid}/status").read_text())[1])
    print(f"the agent's peak memory: {peak_kib / 1024:.1f} MiB")
    assert peak_kib < 50 * 1024

    cluster.finish_pod("busy")
    eventually(lambda: [labels.get("pod") for labels, _ in series(agent, "DCGM_FI_DEV_GPU_UTIL", gpu="0")], [None])


def workload(cluster, api_version, kind, name, owner=None, **spec):
    """Makes it, and returns the metadata of what it owns."""
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": o.pod("p")["spec"]}
    if kind == "Job":
        template["spec"]["restartPolicy"] = "Never"
    else:
        spec["selector"] = {"matchLabels": labels}
    (made,) = cluster.create(o.manifest(api_version, kind, name, owner, spec={"template": template, **spec}))
    reference = {"apiVersion": api_version, "kind": kind, "name": name, "uid": made["metadata"]["uid"]}
    return {"ownerReferences": [reference | {"controller": True}]}


def test_workloads_end_when_all_their_gpus_are_idle_and_only_on_fresh_readings(cluster, scheduler, tmp_path):
    host = GpuHost(tmp_path, 5)
    cluster.create(gpu_worker())
    cluster.patch("Namespace", "default", {"metadata": {"annotations": {LIMIT: "1s"}}})
    job = workload(cluster, "batch/v1", "Job", "train")
    replicas = workload(
        cluster, "apps/v1", "ReplicaSet", "serve-1", workload(cluster, "apps/v1", "Deployment", "serve")
    )
    hold(cluster, "notebook", "gpu-0")
    hold(cluster, "serve-1-a", "gpu-1", replicas)
    hold(cluster, "train-0", "gpu-2", job)
    host.change(3, processes=[process(host, 100, hold(cluster, "train-1", "gpu-3", job), utilization=80)])
    agent = start_agent(cluster, host, metrics=QUICK)
    scheduler.start(config={"cleanup": {"pollEvery": "200ms", "notice": "500ms"}})

    eventually(lambda: "notebook" not in pod_names(cluster))
    eventually(lambda: cluster.get("Deployment", "serve")["spec"]["replicas"], 0)
    assert [name for name, _ in events(cluster, "CleanupScheduled") if name == "train"] == []

    # The agent dies just after it has reported a pod as idle. The limit is longer than that report lasts.
    hold(cluster, "later", "gpu-4", {"annotations": {LIMIT: "8s"}})

    def has_clock():
        return "berth.dev/gpus-idle-clock" in cluster.get("Pod", "later")["metadata"]["annotations"]

    eventually(has_clock)
    agent.kill()
    eventually(has_clock, False)
    stays(lambda: bool(cluster.find("Job", "train")) and "later" in pod_names(cluster), seconds=0.5)
