"""A Debian host to tune, as a folder. The agent runs its programs under chroot, so nothing reaches the real machine."""

import json
import os
import shutil
import subprocess
import uuid
from pathlib import Path
from typing import Any

from . import objects
from .client import Json
from .processes import BERTH

AGENT = BERTH.with_name("berth-agent")
PLAIN_KERNEL = "6.1.0-30-amd64"
REALTIME_KERNELS = ("6.1.0-9-rt-amd64", "6.1.0-30-rt-amd64")
ROLE = "node-role.kubernetes.io/realtime"
CPU = "sys/devices/system/cpu"
BUSYBOX = shutil.which("busybox")
CAN_CHROOT = os.geteuid() == 0 and BUSYBOX is not None

_KERNEL_FILES = {
    "proc/sys/vm/swappiness": "60",
    "proc/sys/vm/dirty_ratio": "20",
    "proc/sys/kernel/sched_rt_runtime_us": "950000",
    "proc/sys/net/ipv4/tcp_rmem": "4096 131072 6291456",
    "proc/irq/default_smp_affinity": "ff",
    "proc/irq/24/smp_affinity": "ff",
    "proc/irq/25/smp_affinity": "01",
    "sys/kernel/mm/transparent_hugepage/enabled": "madvise",
    "sys/kernel/mm/transparent_hugepage/defrag": "madvise",
    "sys/devices/virtual/workqueue/cpumask": "ff",
    "sys/devices/virtual/net/veth0/queues/rx-0/rps_cpus": "00",
}
# As grub-mkconfig does, it has a shell read the drop-ins.
_UPDATE_GRUB = """[ ! -e /break-grub ] || { echo "no space left on device"; exit 1; }
GRUB_DEFAULT=0 GRUB_CMDLINE_LINUX_DEFAULT=quiet
for file in /etc/default/grub.d/*.cfg; do [ ! -e "$file" ] || . "$file"; done
printf '%s\\n' "$GRUB_DEFAULT" "$GRUB_CMDLINE_LINUX_DEFAULT" >/boot/grub/next
"""
_SYSTEMCTL = """case "$1" in show) exit ;; esac
echo "$*" >>/run/systemctl.log
[ "$*" = "restart kubelet.service" ] || exit 0
[ ! -e /break-kubelet ] || { echo "Job for kubelet.service failed"; exit 1; }
cat /etc/systemd/system/kubelet.service.d/* | sed -n 's/\\$\\$/$/g; s/^ExecStartPre=-//p' | sh
policy=$(cat /etc/kubernetes/kubelet.conf.d/* /etc/own/* 2>/dev/null | sed -n 's/^cpuManagerPolicy: //p')
case "$(cat /etc/default/kubelet 2>/dev/null)" in *--cpu-manager-policy=none*) policy=none ;; esac
state=/var/lib/kubelet/cpu_manager_state
[ -e $state ] || echo "{\\"policyName\\":\\"${policy:-none}\\"}" >$state
"""
GRUBBY = """case "$1" in
  --info=DEFAULT) echo "args=\\"$(cat /boot/args)\\"" ;;
  --default-kernel) cat /boot/default ;;
  --set-default=*) echo "${1#*=}" >/boot/default ;;
  --update-kernel=ALL)
    for arg in $(cat /boot/args); do
      case " ${2#*=} " in *" ${arg%%=*} "*) ;; *) kept="$kept $arg" ;; esac
    done
    echo $kept ${3#*=} >/boot/args ;;
esac
"""


def profile(name: str = "rt", annotations: Json | None = None, **spec: Any) -> Json:
    """One that fits a TunedHost."""
    spec = {"cpu": {"reserved": "0,4", "isolated": "1-3,5-7"}, "nodeSelector": {ROLE: ""}} | spec
    metadata = {"annotations": annotations or {}}
    return objects.manifest("performance.openshift.io/v2", "PerformanceProfile", name, metadata, spec=spec)


def tuned(name: str, *recommend: Json, namespace: str = "kube-system", **profiles: str) -> Json:
    """Without `recommend`, the last profile is for every node."""
    spec = {
        "profile": [{"name": key, "data": data} for key, data in profiles.items()],
        "recommend": list(recommend) or [{"profile": list(profiles)[-1], "priority": 10}],
    }
    return objects.manifest("tuned.openshift.io/v1", "Tuned", name, {"namespace": namespace}, spec=spec)


def hugepages(*pages: Json, default: str = "1G") -> Json:
    return {"defaultHugepagesSize": default, "pages": list(pages)}


class TunedHost:
    """Two sockets, each a NUMA node of 16 GiB with two cores; CPU n and n + 4 share a core. A NIC is on node 1."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._write_machine()
        for path, value in _KERNEL_FILES.items():
            self.write(path, value)
        self.write("dev/null", "")
        self.write("run/systemd/system/.keep", "")
        self.write("lib/systemd/system/kubelet.service", "[Service]\nExecStart=/usr/bin/kubelet")
        self.write(
            "etc/systemd/system/kubelet.service.d/10-kubeadm.conf",
            "[Service]\nEnvironmentFile=-/etc/default/kubelet\n"
            "ExecStart=\nExecStart=/usr/bin/kubelet \\\n $KUBELET_ARGS",
        )
        self.write("var/lib/kubelet/cpu_manager_state", '{"policyName":"none"}')
        (root / "var/run").symlink_to("/run")
        self.write("boot/grub/next", "0\nquiet")
        self.install_kernels(PLAIN_KERNEL)
        (root / "bin").mkdir()
        if BUSYBOX:
            shutil.copy(BUSYBOX, root / "bin/busybox")
        for applet in ("sh", "cat", "sed", "rm", "mv"):
            (root / "bin" / applet).symlink_to("busybox")
        self.install("update-grub", _UPDATE_GRUB)
        self.install("systemctl", _SYSTEMCTL)
        self._boot()

    def write(self, path: str, text: str) -> None:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text + "\n")

    def read(self, path: str) -> str | None:
        return (self.root / path).read_text().strip() if (self.root / path).exists() else None

    def install(self, program: str, script: str) -> None:
        self.write(f"usr/sbin/{program}", f"#!/bin/sh\n{script}")
        (self.root / "usr/sbin" / program).chmod(0o755)

    def install_kernels(self, *releases: str) -> None:
        for release in releases:
            self.write(f"boot/vmlinuz-{release}", "")
        entries = [
            f"menuentry x $id 'gnulinux-{file.name[8:]}-advanced-u'" for file in self.root.glob("boot/vmlinuz-*")
        ]
        self.write("boot/grub/grub.cfg", "\n".join(["submenu x $id 'gnulinux-advanced-u'", *entries]))

    def snapshot(self) -> dict[str, bytes | None]:
        """Every folder and file, but for what differs with each boot or run."""
        volatile = ("systemctl.log", "boot_id", "busybox", "null")
        paths = [path for path in self.root.rglob("*") if path.name not in volatile and not path.is_symlink()]
        return {str(path.relative_to(self.root)): None if path.is_dir() else path.read_bytes() for path in paths}

    def systemctl_calls(self) -> list[str]:
        return (self.read("run/systemctl.log") or "").splitlines()

    def reboot(self) -> None:
        self._boot()
        subprocess.run(["chroot", self.root, "/usr/sbin/systemctl", "restart", "kubelet.service"], check=True)
        for name in ("reboot-required", "systemctl.log"):
            (self.root / "run" / name).unlink(missing_ok=True)

    def tune(self, verb: str, wanted: Json | None = None, *flags: str) -> subprocess.CompletedProcess[str]:
        """Runs `berth-agent tune apply` or `revert`, or `berth tune check` or `render`."""
        command = [
            str(AGENT if verb in ("apply", "revert") else BERTH),
            "tune",
            verb,
            f"--host-root={self.root}",
            *flags,
        ]
        command += ["-f", "-"] if wanted else []
        return subprocess.run(command, input=json.dumps(wanted), text=True, capture_output=True, timeout=120)

    def _boot(self) -> None:
        entry, args = str(self.read("boot/grub/next")).splitlines()
        release = entry.partition(">gnulinux-")[2].removesuffix("-advanced-u") or PLAIN_KERNEL
        self.write("proc/cmdline", f"root=/dev/sda1 {args}")
        self.write("proc/sys/kernel/osrelease", release)
        self.write("proc/sys/kernel/random/boot_id", str(uuid.uuid4()))

    def _write_machine(self) -> None:
        self.write("proc/cpuinfo", "\n".join(f"processor\t: {n}\nvendor_id\t: GenuineIntel\n" for n in range(8)))
        self.write(f"{CPU}/online", "0-7")
        self.write(f"{CPU}/present", "0-7")
        for cpu in range(8):
            core, socket = cpu % 4, cpu % 4 // 2
            topology = {"physical_package_id": socket, "core_id": core}
            masks = {"core_cpus": f"{0x11 << core:02x}", "package_cpus": f"{0x33 << 2 * socket:02x}"}
            for name, value in (topology | masks).items():
                self.write(f"{CPU}/cpu{cpu}/topology/{name}", str(value))
            self.write(f"{CPU}/cpu{cpu}/online", "1")
            self.write(f"{CPU}/cpufreq/policy{cpu}/scaling_governor", "powersave")
        for node in range(2):
            folder = f"sys/devices/system/node/node{node}"
            self.write(f"{folder}/cpumap", f"{0x33 << 2 * node:02x}")
            self.write(f"{folder}/meminfo", f"Node {node} MemTotal: {16 << 20} kB")
            for size in (2048, 1048576):
                self.write(f"{folder}/hugepages/hugepages-{size}kB/nr_hugepages", "0")
        nic = "devices/pci0000:40/0000:40:00.0"
        files = {"class": "0x020000", "vendor": "0x8086", "device": "0x1593", "numa_node": "1", "local_cpus": "cc"}
        for name, text in files.items():
            self.write(f"sys/{nic}/{name}", text)
        self.write(f"sys/{nic}/net/eth1/address", "02:00:00:00:00:01")
        for link, target in {
            "bus/pci/devices/0000:40:00.0": f"../../../{nic}",
            "class/net/eth1": f"../../{nic}/net/eth1",
        }.items():
            (self.root / "sys" / link).parent.mkdir(parents=True)
            (self.root / "sys" / link).symlink_to(target)
