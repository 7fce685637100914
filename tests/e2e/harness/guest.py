"""An emulated machine with two NUMA nodes of two cores, whose threads are adjacent CPUs. It has no disk or network."""

import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

_INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/usr/bin:/bin
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev; mkdir /dev/shm
step() {{ name=$1; shift; output=$(sh -c "$*" 2>&1); printf '\\n<<%s %s>>\\n%s\\n<<end>>\\n' "$name" $? "$output"; }}
{steps}
poweroff -f
"""
_MACHINE = """-accel tcg,thread=multi -machine q35 -cpu max,vendor=GenuineIntel -smp 8,sockets=2,cores=2,threads=2 -m 2G
  -object memory-backend-ram,id=m0,size=1G -numa node,nodeid=0,cpus=0-3,memdev=m0
  -object memory-backend-ram,id=m1,size=1G -numa node,nodeid=1,cpus=4-7,memdev=m1
  -nodefaults -nic none -display none -serial stdio -no-reboot"""


class Outcome(NamedTuple):
    status: int
    output: str


class Guest:
    """Its root holds busybox, `programs` with their libraries, and what is put under `root`."""

    def __init__(self, folder: Path, kernel: Path, programs: Sequence[Path | str]) -> None:
        self.root = folder / "root"
        self._kernel = kernel
        for name in ("bin", "dev", "proc", "sys", "usr/bin"):
            (self.root / name).mkdir(parents=True)
        shutil.copy(str(shutil.which("busybox")), self.root / "bin")
        for program in programs:
            path = Path(str(shutil.which(program)))
            subprocess.run(["strip", "-o", self.root / "usr/bin" / path.name, path], check=True)
            for library in re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", path], text=True)):
                (self.root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(library, self.root / library[1:])

    def run(self, kernel_args: Sequence[str], steps: Mapping[str, str]) -> dict[str, Outcome]:
        """Boots afresh, and runs each step's shell command, which must have no single quote."""
        init = self.root / "init"
        init.write_text(_INIT.format(steps="\n".join(f"step {name} '{command}'" for name, command in steps.items())))
        init.chmod(0o755)
        image = self.root.with_name("initrd")
        subprocess.run("find . | cpio --quiet -o -H newc >../initrd", shell=True, cwd=self.root, check=True)
        line = " ".join(["console=ttyS0", "loglevel=1", "panic=-1", *kernel_args])
        boot = ["-kernel", str(self._kernel), "-initrd", str(image), "-append", line]
        command = ["qemu-system-x86_64", *_MACHINE.split(), *boot]
        console = subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, errors="replace", timeout=500)
        found = re.findall(r"<<(\w+) (\d+)>>\n(.*?)\n<<end>>", console, re.DOTALL)
        assert [name for name, _, _ in found] == list(steps), console
        return {name: Outcome(int(status), output) for name, status, output in found}
