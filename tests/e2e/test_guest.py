"""A profile on a real PREEMPT_RT kernel. The machine is emulated, so its latencies mean nothing."""

import json
import os
from pathlib import Path

import pytest

from harness import BERTH
from harness.guest import Guest
from harness.tuned_host import AGENT, hugepages, profile, tuned

KERNEL = os.environ.get("BERTH_GUEST_KERNEL")
PROFILE = profile(
    annotations={
        "berth.dev/sysctls": "{vm.min_free_kbytes: 20000, vm.dirty_background_bytes: 1048576}",
        "performance.openshift.io/enable-rps": "true",
    },
    cpu={"reserved": "0-1", "isolated": "2-5", "offlined": "6-7", "balanceIsolated": False},
    hugepages=hugepages({"size": "2M", "count": 24, "node": 1}, default="2M"),
    realTimeKernel={"enabled": True},
    globallyDisableIrqLoadBalancing=True,
)
TUNED = tuned(
    "custom",
    base="[sysctl]\nvm.swappiness=7\n[vm]\ndirty_bytes=16777216",
    custom="[main]\ninclude=base\n[sysctl]\nnet.ipv4.tcp_rmem='4096 8192 16384'\n[cpu]\nforce_latency=0\n"
    "[sysfs]\n/sys/devices/system/node/node0/hugepages/*2048kB/nr_hugepages=4\n[bootloader]\ncmdline=skew_tick=1",
)
LOOK_TUNED = (
    "cat /proc/sys/vm/swappiness /proc/sys/vm/dirty_bytes /proc/sys/net/ipv4/tcp_rmem; cd /sys/devices/system;"
    " cat cpu/cpu3/power/pm_qos_resume_latency_us node/node0/hugepages/*2048kB/nr_hugepages"
)
CHECK = "berth tune check -f /profile.json"
APPLY = "berth-agent tune apply -f /profile.json"
LOOK = (
    "cd /sys/devices; cat system/cpu/isolated system/cpu/online system/node/node*/hugepages/*2048kB/nr_hugepages"
    " virtual/workqueue/cpumask /proc/irq/4/smp_affinity /proc/sys/kernel/sched_rt_runtime_us"
    " /proc/sys/vm/dirty_*ratio /proc/sys/vm/dirty_*bytes"
)


@pytest.mark.skipif(not KERNEL, reason="only ./dev test guest runs it")
def test_check_fails_before_and_passes_after(tmp_path):
    guest = Guest(tmp_path, Path(KERNEL), [BERTH, AGENT, "cyclictest", "oslat", "taskset", "chrt"])
    (guest.root / "profile.json").write_text(json.dumps(PROFILE))
    (guest.root / "tuned.json").write_text(json.dumps(TUNED))

    render = "berth tune render -f /profile.json --host-root / -o json"
    plain = guest.run([], {"render": render, "check": CHECK})
    assert plain["check"].status == 1 and "differs     boot with isolcpus" in plain["check"].output

    measure = f"{CHECK} --duration 1s --limit 1000000000 --latency"
    steps = {
        # The kernel keeps such a limit in bytes or as a ratio, and the profile changes the unit of both.
        "untouched": f"echo 8388608 >/proc/sys/vm/dirty_bytes; {LOOK}",
        "before": CHECK,
        "apply": APPLY,
        "after": CHECK,
        "tuned": LOOK,
        "again": APPLY,
        "cyclictest": f"{measure} cyclictest",
        "oslat": f"{measure} oslat",
        "revert": "berth-agent tune revert",
        "reverted": LOOK,
        "plain": LOOK_TUNED,
        "custom_before": "berth tune check -f /tuned.json",
        "custom_apply": "berth-agent tune apply -f /tuned.json",
        "custom_after": "berth tune check -f /tuned.json",
        "custom": LOOK_TUNED,
        "custom_revert": "berth-agent tune revert",
        "plain_again": LOOK_TUNED,
    }
    done = guest.run(json.loads(plain["render"].output)["kernelArgs"], steps)
    for name, outcome in done.items():
        print(f"== {name}: exit status {outcome.status}\n{outcome.output}")
    assert {name for name, outcome in done.items() if outcome.status} == {"before", "custom_before"}
    assert "ok          boot with the realtime kernel" in done["before"].output
    assert done["tuned"].output.split()[:5] == ["2-5", "0-5", "0", "24", "03"]
    assert int(done["tuned"].output.split()[5], 16) & ~0b11 == 0
    assert done["tuned"].output.split()[-4:] == ["0", "10", "1048576", "0"]
    assert "nothing changed" in done["again"].output
    assert all("the greatest latency" in done[tool].output for tool in ("cyclictest", "oslat"))
    assert done["reverted"] == done["untouched"]
    assert done["custom"].output.split() == ["7", "16777216", "4096", "8192", "16384", "n/a", "4"]
    assert done["plain_again"] == done["plain"]
