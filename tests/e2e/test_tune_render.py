"""`berth tune render` and `suggest`, which need no cluster."""

import base64
import configparser
import json
import os
import tomllib
from pathlib import Path

import pytest
import yaml

from harness import ROOT, objects, run_berth
from harness.tuned_host import ROLE, TunedHost, hugepages, profile

DATA = Path(os.environ.get("BERTH_TEST_DATA", "/nonexistent")) / "node"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="BERTH_TEST_DATA has no node/")


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return TunedHost(tmp_path_factory.mktemp("host"))


def try_render(*documents, flags=()):
    return run_berth("tune", "render", "-f", "-", *flags, stdin="\n".join(map(json.dumps, documents)))


def render(wanted, *flags):
    done = try_render(wanted, flags=("-o", "json", *flags))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_without_a_machine_the_rest_is_named():
    rendered = render(profile())
    assert " ".join(rendered["kernelArgs"]) == (
        "skew_tick=1 tsc=reliable rcupdate.rcu_normal_after_boot=1 nohz=on rcu_nocbs=1-3,5-7 nohz_full=1-3,5-7 "
        "isolcpus=managed_irq,1-3,5-7 nosoftlockup rcutree.kthread_prio=11"
    )
    assert "systemd.cpu_affinity" in rendered["needsMachine"][0]
    assert rendered["masks"] == {}


def test_a_machine_completes_it(host):
    wanted = profile(
        cpu={"reserved": "0,4", "isolated": "1-2,5-6", "offlined": "3,7", "balanceIsolated": False},
        hugepages=hugepages({"size": "1G", "count": 2}, {"size": "2M", "count": 64, "node": 1}),
        workloadHints={"highPowerConsumption": True},
        net={"userLevelNetworking": True, "devices": [{"interfaceName": "!ib*", "vendorID": "0x8086"}]},
        annotations={"performance.openshift.io/enable-rps": "true"},
    ) | {"apiVersion": "performance.openshift.io/v1"}
    rendered = render(wanted, f"--host-root={host.root}", "--runtime=containerd")
    line = " ".join(rendered["kernelArgs"])
    assert "tuned.non_isolcpus=00000011 systemd.cpu_affinity=0,4 " in line
    assert "intel_idle.max_cstate=0 idle=poll intel_pstate=disable" in line
    assert "isolcpus=domain,managed_irq,1-2,5-6" in line
    assert line.endswith("default_hugepagesz=1G hugepagesz=1G hugepages=2 hugepagesz=2M hugepages=0")
    assert rendered["masks"] == dict.fromkeys(("irq", "rps", "workqueue"), "00000011") | {"irqBanned": "00000066"}
    assert rendered["netQueues"] == {"eth1": 2}
    assert rendered["runtimeClass"]["handler"] == "runc"
    assert "containerd" in rendered["unavailable"][0]
    assert rendered["needsMachine"] == []


def test_the_kubelet_starts_from_the_profiles_own_settings():
    own = {"kubeletconfig.experimental": '{"systemReserved": {"memory": "2Gi"}, "maxPods": 50}'}
    config = render(profile(annotations=own, numa={"topologyPolicy": "restricted"}))["kubeletConfig"]
    assert config["reservedMemory"] == [{"numaNode": 0, "limits": {"memory": "2648Mi"}}]
    assert (config["maxPods"], config["memoryManagerPolicy"]) == (50, "Static")


def test_yaml_and_json_say_the_same():
    example = (ROOT / "examples/tuning/realtime.yaml").read_text()
    for target in ("node", "openshift"):
        both = [
            run_berth("tune", "render", "-f-", "--target", target, "-o", form, stdin=example)
            for form in ("json", "yaml")
        ]
        from_json = json.loads(both[0].stdout)
        assert list(yaml.safe_load_all(both[1].stdout)) == from_json.get("items", [from_json])


REFUSED = [
    ("reserved and isolated CPUs overlap in 1", {"cpu": {"reserved": "0-1", "isolated": "1-3"}}),
    ("spec.cpu.reserved: is required", {"cpu": {"isolated": "1"}}),
    ("above the limit", {"cpu": {"reserved": "0", "isolated": "1-4000000000"}}),
    ("spec.hugePages: unknown key", {"hugePages": {}}),
    ("defaultHugepagesSize: is required", {"hugepages": {"pages": [{"size": "1G", "count": 1}]}}),
    ("pages[1]: duplicates", {"hugepages": hugepages({"size": "1G"}, {"size": "1G"})}),
    ("workloadHints.realTime is false", {"realTimeKernel": {"enabled": True}, "workloadHints": {"realTime": False}}),
    ("cannot both be true", {"workloadHints": {"highPowerConsumption": True, "perPodPowerManagement": True}}),
    ("needs spec.cpu.shared", {"workloadHints": {"mixedCpus": True}}),
    ("strict-cpu-reservation", {"cpu": {"reserved": "0", "isolated": "1", "ovsDpdk": "2"}}),
    ("needs a vendorID", {"net": {"devices": [{"deviceID": "0x1"}]}}),
    ("or neither", {"hardwareTuning": {"isolatedCpuFreq": 1}}),
    ("at most one label", {"nodeSelector": {"a": "", "b": ""}}),
    ("metadata.name", {"name": "../x"}),
    *[("additionalKernelArgs[0]", {"additionalKernelArgs": [arg]}) for arg in ("a='b", "a=$(b)", "a;b", "a\nb", "--")],
    *[
        ("could name a program", {"additionalKernelArgs": [arg]})
        for arg in ("init=sh", "systemd.debug-shell", "a=/b", "LD_PRELOAD=a", "url=http://a")
    ],
    ("run a program", {"additionalKernelArgs": ["sysctl.kernel.modprobe=x"]}),
    ("run a program", {"annotations": {"berth.dev/sysctls": "kernel.core_pattern: x"}}),
    ("not a sysctl's name", {"annotations": {"berth.dev/sysctls": "../../etc/x: 1"}}),
    ("not a short line", {"annotations": {"berth.dev/sysctls": 'vm.swappiness: "1\\nb=2"'}}),
    ("text in quotes", {"annotations": {"berth.dev/sysfs": "/sys/module/a/parameters/b: off"}}),
    ("not the plain path", {"annotations": {"berth.dev/sysfs": "/sys/devices/../../etc/x: 1"}}),
    ("not the plain path", {"annotations": {"berth.dev/sysfs": "/sys/kernel/uevent_helper: x"}}),
    ("staticPodURL names", {"annotations": {"kubeletconfig.experimental": '{"staticPodURL": "x"}'}}),
    ("has no CPU 8-9; its CPUs are 0-7", {"cpu": {"reserved": "0", "isolated": "1-9"}}),
    ("has no NUMA node 2", {"hugepages": hugepages({"size": "1G", "count": 1, "node": 2})}),
    ("memory on NUMA node 0", {"hugepages": hugepages({"size": "1G", "count": 17, "node": 0})}),
    ("memory on the machine", {"hugepages": hugepages({"size": "1G", "count": 2**31 - 1})}),
]


@pytest.mark.parametrize(("cause", "changes"), REFUSED)
def test_a_bad_profile_is_refused(host, cause, changes):
    done = host.tune("render", profile(**changes))
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr


def test_two_profiles_may_not_match_one_node():
    both = (profile("a"), profile("b", nodeSelector={"dpdk": "yes"}))
    assert try_render(*both, objects.node("n1", labels={ROLE: ""})).returncode == 0
    assert "both match node n2" in try_render(*both, objects.node("n2", labels={ROLE: "", "dpdk": "yes"})).stderr
    assert "both match the same nodes" in try_render(profile("a"), profile("b")).stderr


def test_unused_cores_and_split_siblings_are_warnings(host):
    done = host.tune("render", profile(cpu={"reserved": "0-1", "isolated": "2,5-6"}))
    assert done.returncode == 0
    assert "CPUs 3-4,7 are unused" in done.stderr
    assert "isolated CPUs 5 share their cores with 1" in done.stderr


def test_a_suggestion_has_whole_cores_and_pages_beside_the_nic(host):
    def suggest(*flags):
        return yaml.safe_load(host.tune("suggest", None, *flags).stdout)["spec"]

    assert suggest()["cpu"] == {"reserved": "0,4", "isolated": "1-3,5-7"}
    assert suggest()["hugepages"] == hugepages({"size": "1G", "count": 2, "node": 1})
    assert suggest("--reserved-cpus=4", "--split-reserved")["cpu"]["reserved"] == "0,2,4,6"
    assert suggest("--disable-smt")["cpu"] == {"reserved": "0", "isolated": "1-3"}
    refusals = {"--reserved-cpus=3": "split a core", "--reserved-cpus=8": "leaves none", "--near=gpu": "no such device"}
    for flag, cause in (refusals | {"--hugepages=20Gi": "do not fit"}).items():
        assert cause in host.tune("suggest", None, flag).stderr


@needs_data
def test_suggestions_for_real_machines_render_without_a_warning():
    dumps = sorted(DATA.glob("topology/hwloc-*.xml"))
    assert dumps
    for dump in dumps:
        suggested = run_berth("tune", "suggest", "--machine", dump)
        done = run_berth("tune", "render", "-f-", "--machine", dump, stdin=suggested.stdout)
        assert (suggested.stderr, done.returncode, done.stderr) == ("", 0, ""), dump


def ini(text):
    parser = configparser.ConfigParser(interpolation=None, delimiters="=", strict=False)
    parser.read_string(text)
    return {
        name: {k: v.replace("+ ", "+").split() for k, v in parser[name].items() if k != "summary"} for name in parser
    }


def unit_lines(text):
    return sorted(line for line in text.splitlines() if line and not line.startswith("Description="))


def settings_of(value):
    """Without the empty values that Go writes for unset fields."""
    if isinstance(value, list):
        return [settings_of(each) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {key: settings_of(each) for key, each in value.items()}
    return {key: each for key, each in kept.items() if each not in ({}, None, "", "0s", False)}


def comparable(manifest):
    spec = settings_of(manifest.get("spec", {}))
    if manifest["kind"] == "KubeletConfig":
        spec["kubeletConfig"].pop("logging", None)
    if manifest["kind"] == "Tuned":
        spec["profile"] = {each["name"]: ini(each["data"]) for each in spec["profile"]}
    if manifest["kind"] == "MachineConfig":
        config = spec["config"]
        plumbing = ("cpuset-configure.service", "ocp-tuned-one-shot.service")
        config["systemd"] = {
            u["name"]: unit_lines(u["contents"]) for u in config["systemd"]["units"] if u["name"] not in plumbing
        }
        crio = next(file for file in config["storage"]["files"] if file["path"].endswith("99-runtimes.conf"))
        config["storage"] = tomllib.loads(base64.b64decode(crio["contents"]["source"].partition(",")[2]).decode())
    manifest["metadata"].setdefault("labels", {}).pop("performance.openshift.io/weak-owner-reference-name", None)
    return manifest | {"spec": spec, "status": None}


@needs_data
@pytest.mark.parametrize("case", ["default", "rps-off", "cpu-frequency", "arm", "bootstrap-worker"])
def test_openshift_objects_agree_with_upstreams(case):
    folder = DATA / "render" / case
    rendered = render(yaml.safe_load((folder / "profile.yaml").read_text()), "--target=openshift")["items"]
    assert len(rendered) == 4
    for ours in rendered:
        theirs = yaml.safe_load((folder / f"expected/{ours['kind'].lower()}.yaml").read_text())
        assert comparable(ours) == comparable(theirs)
