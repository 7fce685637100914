"""Files as people save them, beside the real kubectl's reading, and files past the limits. No cluster is needed."""

import json
import resource
import socket
import subprocess

import pytest

from harness import BERTH, program, run_berth

NODE = """\
apiVersion: v1
kind: Node
metadata:
  name: n1
status:
  allocatable: {cpu: "4", memory: 2Gi, pods: "9"}
"""
POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: p
spec:
  schedulerName: berth
  containers:
  - name: c
    resources:
      requests: {cpu: 3500m, memory: 1G}
"""
CLEAN = f"{NODE}---\n{POD}"
NODE_JSON = '{"apiVersion":"v1","kind":"Node","metadata":{"name":"n1"},"status":{"capacity":{"pods":1}}}'
POD_JSON = '{"apiVersion":"v1","kind":"Pod","metadata":{"name":"p"},"spec":{"schedulerName":"berth"}}'
BOM = "\ufeff"

READABLE = {
    "bom": BOM + CLEAN,
    "bom-and-dashes": f"{BOM}---\n{CLEAN}",
    "bom-json": BOM + NODE_JSON + POD_JSON,
    "joined-boms": f"{BOM}{NODE}---\n{BOM}{POD}",
    "utf-16le": (BOM + CLEAN.replace("\n", "\r\n")).encode("utf-16le"),
    "utf-16be-json": f"{BOM}{NODE_JSON}\n{POD_JSON}".encode("utf-16be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "comments": "# Zoë\n" + CLEAN.replace("\n", " # ---\n"),
    "empty-documents": f"---\n---\n# none\n---\n{NODE}...\n---\nnull\n---\n\n{POD}---\n",
    "anchors": CLEAN.replace("requests: {", "limits: &all {cpu: 9, memory: 1}\n      requests: {<<: *all, "),
    "list": f"apiVersion: v1\nkind: List\nitems:\n- {NODE_JSON}\n- {POD_JSON}\n",
    "typed-list": f"{NODE_JSON}\n"
    + json.dumps({"apiVersion": "v1", "kind": "PodList", "items": [json.loads(POD_JSON)]}),
    "json-then-yaml": NODE_JSON.replace('"pods"', '"cpu":4,"memory":2e9,"pods"') + f"\n---\n{POD}",
    "booleans": CLEAN.replace("status:", "spec: {unschedulable: Off}\nstatus:") + "  hostNetwork: yes\n",
    "numbers": CLEAN.replace('"4"', "0x4").replace("3500m", "3.5").replace("1G", "1e9").replace("2Gi", "1_000_000_000"),
    "other-kinds": f"apiVersion: v1\nkind: Secret\nmetadata: {{name: s}}\ndata: {{k: !!binary aGk=}}\n---\n{CLEAN}",
}
UNREADABLE = {
    "tabs": (CLEAN.replace("  name: p", "\tname: p"), ":11: invalid YAML"),
    "boolean-label": (CLEAN.replace("  name: p", "  name: p\n  labels: {a: no}"), "labels.a: expected a string"),
    "template": (CLEAN.replace("name: p", "name: {{ .Release.Name }}"), ":11: a key cannot be a mapping"),
    "utf-16-without-bom": (CLEAN.encode("utf-16le"), ":1: the file is not text"),
    "misspelt": (CLEAN.replace("kind: Pod", "Kind_: Pod"), 'kind: is required; is "Kind_" misspelt?'),
}


def saved(folder, content):
    path = folder / "in.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def kubectl_reads(path):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        server = f"--server=http://127.0.0.1:{unanswered.getsockname()[1]}"
        command = [
            program("kubectl"),
            "--kubeconfig=/dev/null",
            server,
            "label",
            "--local",
            "-ojson",
            "-f",
            path,
            "k=v",
        ]
        return subprocess.run(command, text=True, capture_output=True, timeout=120)


@pytest.mark.parametrize("name", READABLE)
def test_what_kubectl_reads_gives_the_clean_plan(tmp_path, name):
    path = saved(tmp_path, READABLE[name])
    tidied = kubectl_reads(path)
    assert tidied.returncode == 0, tidied.stderr
    expected = {"bind": [{"pod": "default/p", "node": "n1", "devices": []}], "evict": [], "wait": []}
    for source in (path, "-"):
        done = run_berth("plan", "-f", source, "-o", "json", stdin=tidied.stdout)
        assert (done.returncode, done.stderr) == (0, "")
        assert json.loads(done.stdout) == expected


@pytest.mark.parametrize("name", UNREADABLE)
def test_what_kubectl_refuses_is_refused_with_its_cause(tmp_path, name):
    content, cause = UNREADABLE[name]
    path = saved(tmp_path, content)
    assert kubectl_reads(path).returncode != 0
    done = run_berth("plan", "-f", path)
    assert (done.returncode, str(path) in done.stderr, cause in done.stderr) == (1, True, True), done.stderr


def refusal_in_little_memory(*args):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))

    done = subprocess.run([BERTH, *args], text=True, capture_output=True, timeout=120, preexec_fn=limit)
    assert done.returncode == 1, done.stderr
    return done.stderr


def workload(header, spec, padding=""):
    template = f"{{metadata: {{annotations: {{a: x{padding}}}}}, spec: {{containers: [{{name: c, image: i}}]}}}}"
    return f"{header}\nmetadata: {{name: w}}\nspec: {spec.replace('TEMPLATE', template)}\n"


DEPLOYMENT = "apiVersion: apps/v1\nkind: Deployment"
VOLCANO_JOB = "apiVersion: batch.volcano.sh/v1alpha1\nkind: Job"
TOO_MUCH = {
    "nesting": ("- " * 1_000_000, "nested more than 200 deep"),
    "aliases": (
        "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(30)),
        "aliases expand to more than 32 MiB",
    ),
    "entries": ("[" + "0," * 5_000_000 + "]", "more than 1000000 entries"),
    "replicas": (workload(DEPLOYMENT, "{replicas: 2147483647, template: TEMPLATE}"), "more than 150000 pods"),
    "large-replicas": (workload(DEPLOYMENT, "{replicas: 100000, template: TEMPLATE}", "x" * 100_000), "256 MiB"),
    "hosts-of-hosts": (
        workload(
            VOLCANO_JOB, "{plugins: {tensorflow: []}, tasks: [{name: worker, replicas: 20000, template: TEMPLATE}]}"
        ),
        "256 MiB",
    ),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_a_manifest_past_a_limit_is_refused_in_little_memory(tmp_path, name):
    content, cause = TOO_MUCH[name]
    assert cause in refusal_in_little_memory("plan", "-f", saved(tmp_path, content))


def test_a_file_that_is_too_large_is_not_even_read(tmp_path):
    large = tmp_path / "large"
    with large.open("wb") as sparse:
        sparse.truncate(257 << 20)
    for limit, args in [
        ("256 MiB", ("plan", "-f", large)),
        ("256 MiB", ("tune", "render", "-f", large)),
        ("256 MiB", ("simulate", "--jobs", large, "--quotas", large)),
        ("64 KiB", ("plan", "-f", saved(tmp_path, CLEAN), "--config", large)),
        ("64 MiB", ("dump", "--kubeconfig", large)),
    ]:
        assert f"{large}: larger than {limit}" in refusal_in_little_memory(*args)


def test_a_table_of_too_many_gpus_is_refused_before_they_are_made(tmp_path):
    nodes = saved(tmp_path, "sn,cpu_milli,memory_mib,gpu\n" + "".join(f"n{i},1,1,128\n" for i in range(9000)))
    refusal = refusal_in_little_memory("simulate", "--fill", "--nodes", nodes, "--pods", nodes)
    assert ":3908: column gpu: more than 500000 GPUs in all" in refusal
