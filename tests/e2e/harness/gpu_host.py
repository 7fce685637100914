"""A host with NVIDIA's driver, as a folder: its sysfs, its device nodes, its libraries and the fake NVML's machine."""

import json
import os
import shutil
import stat
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .client import Json
from .processes import BERTH, ROOT
from .tuned_host import BUSYBOX

AGENT = BERTH.with_name("berth-agent")
FAKE_NVML = ROOT / "build/test/libfake_nvml.so"
DRIVER_VERSION = "580.126.20"
LIBRARY_FOLDER = "usr/lib64"

_LIBRARIES = {"libcuda": 1, "libnvidia-ml": 1, "libnvidia-ptxjitcompiler": 1, "libnvidia-nvvm": 4}
_MAJORS = {"nvidia": 195, "nvidia-uvm": 509, "nvidia-caps": 510, "nvidia-caps-imex-channels": 511}
_PROFILE_KEYS = ("id", "name", "slices", "most", "memoryMiB", "multiprocessors", "decoders", "media", "size", "starts")
_A100_PROFILES = [
    (19, "1g.5gb", 1, 7, 4864, 14, 0, 0, 1, list(range(7))),
    (14, "2g.10gb", 2, 3, 9984, 28, 1, 0, 2, [0, 2, 4]),
    (9, "3g.20gb", 3, 2, 20096, 42, 2, 0, 4, [0, 4]),
    (5, "4g.20gb", 4, 1, 20096, 56, 2, 0, 4, [0]),
    (0, "7g.40gb", 7, 1, 40320, 98, 5, 1, 8, [0]),
    (20, "1g.5gb+me", 1, 1, 4864, 14, 1, 1, 1, list(range(7))),
    (15, "1g.10gb", 1, 4, 9984, 14, 1, 0, 2, [0, 2, 4, 6]),
]


# As the real one, it resets no GPU while a program has the driver open.
_SMI = """[ "$1" != --gpu-reset ] || for client in /fake-nvml/client-*; do
  ! kill -0 "${client##*-}" 2>/dev/null || { echo "In use by another client"; exit 255; }
done
"""


def pci_address(index: int) -> str:
    return f"0000:{0x10 * (index // 2 + 1) + 1 + index % 2:02x}:00.0"


def a100(index: int, **changes: Any) -> Json:
    """A GPU's description. Two share a host bridge, and four a NUMA node.

    Among `changes`: mig=True; nvlinks=["switch", pci_address(1)]; fabric={"cluster": UUID, "clique": 1}; lost=True;
    gpm=True, for the profiling counters of newer GPUs; processes=[{"pid", "memoryMiB", "utilization", "gpuInstance"}];
    hung=True; remapFailed=True; fields={"230": 1}, by NVML's field IDs; cudaError=802; miscalculates=True;
    ownNumaNode=2 with cachedMiB, the memory that ended processes have left.
    """
    return {
        "uuid": f"GPU-{index:08x}-5a5f-aa66-7660-471eed407181",
        "minor": index,
        "name": "NVIDIA A100-SXM4-40GB",
        "brand": 14,
        "architecture": 7,
        "addressingMode": 1,
        "compute": [8, 0],
        "memoryMiB": 40960,
        "pci": pci_address(index),
        "place": [index // 4 % 2, index // 2, index],
        "nvlinks": ["switch"] * 12,
        "mig": False,
        "migProfiles": [dict(zip(_PROFILE_KEYS, profile, strict=True)) for profile in _A100_PROFILES],
        "processes": [],
        "readings": {
            "celsius": 40 + index,
            "memoryCelsius": 38,
            "milliwatts": 61500,
            "millijoules": 123456789012,
            "smMegahertz": 1410,
            "memoryMegahertz": 1215,
            "replays": 0,
            "remappedRows": 0,
            "memoryUtilization": 0,
            "encoder": 0,
            "decoder": 0,
        },
        **changes,
    }


class GpuHost:
    """Run the agent with --host-root=`root` and `env`.

    With `root` "/", which is only for a mount namespace with its own /dev, /usr/lib64, /usr/bin and /etc, give a
    `folder` for the fake's files; /sys and /proc are then left alone.
    """

    def __init__(self, root: Path, gpus: int | Sequence[Json] = 8, folder: Path | None = None) -> None:
        self.root = root
        self.gpus = [a100(index) for index in range(gpus)] if isinstance(gpus, int) else list(gpus)
        self.folder = folder or root / "fake-nvml"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.env = {"BERTH_FAKE_NVML": str(self.folder)}
        self.machine: Json = {"driver": DRIVER_VERSION, "cuda": 13000, "gpus": self.gpus}
        self.save()
        if root != Path("/"):
            self._write_cpus()
            self._write_pci()
            self._write_proc()
        self.write("etc/containerd/config.toml", '[plugins."io.containerd.grpc.v1.cri"]\n  enable_cdi = true\n')
        self.install_driver()

    def write(self, path: str, text: str) -> Path:
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def save(self) -> None:
        """Shows the fake the present `machine` and `gpus`."""
        (self.folder / "machine.new").write_text(json.dumps(self.machine))
        (self.folder / "machine.new").replace(self.folder / "machine.json")

    def change(self, index: int, **changes: Any) -> None:
        self.gpus[index].update(changes)
        self.save()

    def raise_xid(self, index: int, code: int, gpu_instance: int | None = None) -> None:
        with (self.folder / "xids").open("a") as xids:
            xids.write(f"{index} {code} {gpu_instance or ''}\n")

    def state(self, index: int) -> Json:
        """What callers have changed: {"instances": [{"id", "profile", "start", "uuid"}]}."""
        file = self.folder / "state.json"
        states = json.loads(file.read_text()) if file.exists() else {}
        return {"instances": [], **states.get(self.gpus[index]["uuid"], {})}

    def is_open(self, pid: int) -> bool:
        """Whether that process is a client of the driver."""
        return (self.folder / f"client-{pid}").exists()

    def reboot(self) -> None:
        """Forgets what a reboot would: a MIG mode that was set, MIG instances, /run and the boot ID."""
        assert self.root != Path("/")
        (self.folder / "state.json").unlink(missing_ok=True)
        for folder in ("run", "var/run"):
            shutil.rmtree(self.root / folder, ignore_errors=True)
        self.write("proc/sys/kernel/random/boot_id", f"{uuid.uuid4()}\n")

    def install_driver(self, under: str = "", libraries: str = LIBRARY_FOLDER) -> None:
        base = self.root / under
        for name, major in _LIBRARIES.items():
            file = self.write(str(Path(under, libraries, f"{name}.so.{DRIVER_VERSION}")), "")
            if name in ("libnvidia-ml", "libcuda"):
                shutil.copy(FAKE_NVML, file)
            link = file.with_name(f"{name}.so.{major}")
            link.unlink(missing_ok=True)
            link.symlink_to(file.name)
        self.write(str(Path(under, "usr/bin/nvidia-smi")), "#!/bin/sh\n").chmod(0o755)
        nodes = {"nvidiactl": (195, 255), "nvidia-uvm": (509, 0), "nvidia-uvm-tools": (509, 1)}
        nodes |= {f"nvidia{gpu['minor']}": (195, gpu["minor"]) for gpu in self.gpus}
        (base / "dev").mkdir(exist_ok=True)
        for name, numbers in nodes.items():
            _make_node(base / "dev" / name, os.makedev(*numbers))

    def install_program(self, path: str, script: str = "") -> None:
        """One that the agent runs under chroot. It notes its calls for `calls`."""
        if not (self.root / "bin/sh").exists():
            self.write("dev/null", "")
            shutil.copy(str(BUSYBOX), self.write("bin/sh", ""))
        script = _SMI if path.endswith("nvidia-smi") else script
        self.write(path, f'#!/bin/sh\necho "${{0##*/}} $*" >>/calls\n{script}').chmod(0o755)

    def calls(self) -> list[str]:
        return (self.root / "calls").read_text().splitlines() if (self.root / "calls").exists() else []

    def upgrade_driver(self, version: str, under: str = "") -> None:
        for name in ("libcuda", "libnvidia-ml"):
            link = self.root / under / LIBRARY_FOLDER / f"{name}.so.1"
            file = link.resolve().rename(link.with_name(f"{name}.so.{version}"))
            link.unlink()
            link.symlink_to(file.name)
        self.machine["driver"] = version
        self.save()

    def _write_cpus(self) -> None:
        """Two sockets, each a NUMA node of 64 GiB with two cores. CPU n and n + 4 share a core."""
        system = "sys/devices/system"
        self.write(f"{system}/cpu/online", "0-7\n")
        for cpu in range(8):
            core, socket = cpu % 4, cpu % 4 // 2
            topology = {"physical_package_id": socket, "core_id": core}
            masks = {"core_cpus": f"{0x11 << core:02x}", "package_cpus": f"{0x33 << 2 * socket:02x}"}
            for name, value in (topology | masks).items():
                self.write(f"{system}/cpu/cpu{cpu}/topology/{name}", f"{value}\n")
        for node in range(2):
            self.write(f"{system}/node/node{node}/cpumap", f"{0x33 << 2 * node:02x}\n")
            self.write(f"{system}/node/node{node}/meminfo", f"Node {node} MemTotal: {64 << 20} kB\n")
            self.write(f"{system}/node/node{node}/distance", "21 10\n" if node else "10 21\n")
            self.write(f"{system}/node/node{node}/hugepages/hugepages-2048kB/nr_hugepages", "512\n")
        self.write("sys/class/dmi/id/product_name", "DGX A100 (test)\n")

    def _write_pci(self) -> None:
        links = self.root / "sys/bus/pci/devices"
        links.mkdir(parents=True, exist_ok=True)
        for gpu in self.gpus:
            node = gpu["place"][0]
            folder = f"devices/pci{gpu['pci'][:7]}/{gpu['pci']}"
            files = {"class": "0x030200", "vendor": "0x10de", "device": "0x20b0", "numa_node": node}
            for name, value in (files | {"local_cpus": f"{0x33 << 2 * node:02x}"}).items():
                self.write(f"sys/{folder}/{name}", f"{value}\n")
            if not (links / gpu["pci"]).is_symlink():
                (links / gpu["pci"]).symlink_to(f"../../../{folder}")

    def _write_proc(self) -> None:
        self.write("proc/sys/kernel/random/boot_id", f"{uuid.uuid4()}\n")
        majors = "".join(f"{major} {name}\n" for name, major in _MAJORS.items())
        self.write("proc/devices", f"Character devices:\n  1 mem\n{majors}\nBlock devices:\n  7 loop\n")
        capabilities = ["config", "monitor"]
        for gpu in self.gpus:
            for instance in range(15):
                capabilities += [f"gpu{gpu['minor']}/gi{instance}/{each}" for each in ("access", "ci0/access")]
        minors = "".join(f"{name} {minor}\n" for minor, name in enumerate(capabilities, 1))
        self.write("proc/driver/nvidia-caps/mig-minors", minors)
        self.write("proc/driver/nvidia/capabilities/fabric-imex-mgmt", "DeviceFileMinor: 4323\nDeviceFileMode: 256\n")


def _make_node(path: Path, numbers: int) -> None:
    """A plain file stands in where device nodes cannot be made."""
    path.unlink(missing_ok=True)
    try:
        os.mknod(path, stat.S_IFCHR | 0o666, numbers)
        path.chmod(0o666)
    except PermissionError:
        path.touch()
