"""This machine's own GPU and driver, from the agent's offer to a CUDA kernel in a container."""

import os
from pathlib import Path

import pytest

from harness.agent import start_agent
from harness.gpu_host import AGENT
from harness.gpu_node import DEVICE_CLASSES, run_cuda_pod, with_libraries
from harness.node import NODE

pytestmark = pytest.mark.skipif(
    "BERTH_TEST_GPU" not in os.environ, reason="./dev test gpu runs it, where there is a GPU"
)


def test_a_container_runs_a_kernel(node):
    node.cluster.kubectl("create", "--validate=false", "-f", DEVICE_CLASSES)
    start_agent(
        node.cluster, None, NODE, parts={"tuning": False}, plugin={"mode": "dra"}, assumeCDI=True, guardToolkit=False
    )
    # NVIDIA's libraries link with these parts of the C library too.
    (libc,) = (Path("/", path) for path in with_libraries(AGENT) if "/libc.so" in path)
    parts = [libc.with_name(name) for name in ("libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1")]
    assert run_cuda_pod(node, {str(part)[1:]: part.read_bytes() for part in parts}).startswith("passed: ")
