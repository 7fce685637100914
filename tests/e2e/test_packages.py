"""The Debian package and `cmake --install`, each used away from the checkout. node_install/ runs the image."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, eventually, program
from harness.chart import helm, make_package

PROGRAMS = {"berth", "kubectl-berth", "berth-agent"}


def output_of(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, timeout=330, **options).stdout


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    return make_package("deb", tmp_path_factory.mktemp("packages"))


@pytest.fixture(params=["deb", "cmake"])
def prefix(request, tmp_path):
    if request.param == "deb":
        output_of("dpkg-deb", "--extract", request.getfixturevalue("deb"), tmp_path / "root")
        return tmp_path / "root/usr"
    output_of("cmake", "--install", ROOT / "build", "--prefix", tmp_path / "my prefix")
    return tmp_path / "my prefix"


def test_an_installation_runs_the_sandbox_and_schedules_its_examples(prefix, tmp_path):
    assert {each.name for each in (prefix / "bin").iterdir()} == PROGRAMS
    assert not list(prefix.rglob("*nvml*.so*"))
    assert all(each.resolve().is_relative_to(prefix) for each in prefix.rglob("*"))
    assert "complete " in (prefix / "share/bash-completion/completions/berth").read_text()
    helm("lint", prefix / "share/berth/deploy/helm/berth")

    path = os.pathsep.join([str(prefix / "bin"), str(Path(program("kubectl")).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "KUBECONFIG": str(tmp_path / "sandbox/kubeconfig")}
    environment["KUBECACHEDIR"] = str(tmp_path / "cache")

    def run(*command):
        return output_of(*command, env=environment, cwd=prefix / "share/berth")

    def running():
        pods = run("kubectl", "get", "pods", "--field-selector=status.phase=Running", "--output=name")
        return re.findall(r"pod/([a-z]+)", pods)

    assert run("berth-agent", "--version").split()[-1] == run("kubectl", "berth", "--version").split()[-1]
    try:
        run("berth", "sandbox", "up", "--dir", tmp_path / "sandbox")
        run("kubectl", "apply", "-f", "examples/1-queues.yaml", "-f", "examples/2-gang.yaml")
        eventually(running, ["pretrain"] * 3, timeout=120)
        run("kubectl", "apply", "-f", "examples")
        eventually(lambda: "research" in run("kubectl", "berth", "why", "job/sweep"), timeout=120)
    finally:
        run("berth", "sandbox", "down", "--dir", tmp_path / "sandbox")


def test_the_deb_depends_on_the_package_of_each_library_that_it_links(deb):
    depends = {each.split()[0] for each in output_of("dpkg-deb", "--field", deb, "Depends").split(",")}
    linked = output_of("readelf", "--dynamic", ROOT / "build/bin/berth", ROOT / "build/bin/berth-agent")
    owners = output_of("dpkg-query", "--search", *(f"*/{name}" for name in set(re.findall(r"NEEDED.*\[(.*)]", linked))))
    assert depends == set(re.findall(r"^([^: ]+):\w+: ", owners, re.M)) | {"tzdata"}
