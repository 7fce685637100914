"""The commands that explain: why, queues, plan --live and dump."""

import json
import os
import pty
import subprocess
from datetime import UTC, datetime, timedelta

from harness import BERTH, ROOT, eventually, run_berth, stays
from harness import gang_apis as g
from harness import objects as o
from harness.jobs import Jobs, job, on, task
from observations import annotation, why

GPU = o.PLUGIN_GPU


def berth(cluster, *args, stdin=""):
    done = run_berth(*args, "--kubeconfig", cluster.kubeconfig, stdin=stdin)
    assert done.returncode == 0, done.stderr
    return done.stdout


def offline(target, *objects):
    """What `why` says of manifests."""
    manifests = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    done = run_berth("why", target, "-f", "-", "-o", "json", stdin=manifests)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_why_names_the_quota_its_holders_the_place_in_line_and_the_smallest_change(cluster, scheduler):
    cluster.create(o.node("n", gpus=16), o.queue("team", capability={GPU: "10"}), o.pod("old", gpus=4, queue="team"))
    scheduler.start()
    eventually(cluster.bindings, {"old": "n"})
    cluster.create(o.pod("ahead", gpus=7, queue="team"), *o.gang("train", 1, gpus=8, queue="team"))
    eventually(lambda: "number 2" in why(cluster, "train-0"))

    answer = json.loads(berth(cluster, "why", "job/train", "-o", "json"))
    assert (answer["state"], answer["reason"], answer["line"]) == (
        "Waiting",
        "QuotaExceeded",
        {"place": 2, "length": 2},
    )
    assert answer["need"] == {"resource": GPU, "amount": "8", "inUse": "4", "free": "6", "limitingQueue": "team"}
    assert [(each["name"], each["amount"]) for each in answer["holders"]] == [("default/old", "4")]
    assert answer["changes"][0] == "fits with 6 GPUs instead of 8"
    text = berth(cluster, "why", "pod", "train-0")
    assert len(text.splitlines()) <= 8 and "\x1b" not in text and "default/old has 4" in text
    assert "is bound to n" in berth(cluster, "why", "pod/old")

    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}
    rbac = "rbac.authorization.k8s.io"
    subject, role = {"kind": "User", "name": "ml"}, {"apiGroup": rbac, "kind": "Role", "name": "reader"}
    cluster.create(
        o.manifest(f"{rbac}/v1", "Role", "reader", rules=[rule]),
        o.manifest(f"{rbac}/v1", "RoleBinding", "reader", subjects=[subject], roleRef=role),
    )
    eventually(lambda: run_berth("why", "train-0", "--as=ml", "--kubeconfig", cluster.kubeconfig).returncode, 0)
    limited = berth(cluster, "why", "job/train", "--as=ml")
    assert "capability of 10" in limited and "whole cluster" in limited and "default/old" not in limited

    missing = run_berth("why", "job/nothing", "--kubeconfig", cluster.kubeconfig)
    assert missing.returncode == 1 and "there is no job default/nothing" in missing.stderr


def test_why_says_why_a_pod_was_evicted(cluster, scheduler):
    cluster.create(o.node("n", gpus=1), o.priority_class("high", 10), o.pod("low-0", gpus=1, nodeName="n"))
    cluster.create(o.pod("urgent", gpus=1, priorityClassName="high"))
    scheduler.start()
    eventually(lambda: cluster.items("Event", fieldSelector="reason=Evict"))
    eventually(cluster.bindings, {"urgent": "n"})
    for target in ("pod/low-0", "job/low"):
        assert "Preempted: job default/urgent needs" in berth(cluster, "why", target)


def test_why_shows_only_real_evictions_of_the_jobs_own_pods(cluster):
    def event(pod, reason, message, minutes):
        at = f"{datetime.now(UTC) + timedelta(minutes=minutes):%FT%TZ}"
        about = {"kind": "Pod", "namespace": "default", "name": pod}
        fields = {"involvedObject": about, "reason": reason, "message": message, "lastTimestamp": at}
        return o.manifest("v1", "Event", f"{pod}.{minutes}", **fields)

    def evictions(target):
        return [each["message"] for each in json.loads(berth(cluster, "why", target, "-o", "json"))["evictions"]]

    cluster.create(job("vj"), *o.gang("vj-2", 1), o.pod("bare"))
    cluster.create(
        event("vj-w-0", "Evict", "of an earlier job", -5),
        event("bare", "Evict", "of an earlier pod", -5),
        event("vj-w-0", "Evict", "its own", 1),
        event("vj-w-0", "TaintManagerEviction", "Marking for deletion Pod default/vj-w-0", 2),
        event("vj-w-0", "TaintManagerEviction", "Cancelling deletion of Pod default/vj-w-0", 3),
        event("vj-2-1", "Evict", "of another job", 4),
    )
    assert evictions("job/vj") == ["Marking for deletion Pod default/vj-w-0", "its own"]
    assert (evictions("job/vj-2"), evictions("pod/bare")) == (["of another job"], [])


def test_why_explains_the_part_of_a_job_that_cannot_start():
    groups = g.leader_worker_set("l", 3, 2, gpus=4)
    answer = offline("job/l", o.node("a", gpus=8), o.node("b", gpus=8), groups)
    assert (answer["reason"], answer["need"]["amount"], answer["changes"]) == ("Unschedulable", "8", [])
    assert answer["note"] == "4 of its pods fit now; this answer is about pod l-2, which does not"
    assert "the job fits now" in offline("job/l", o.node("a", gpus=24), groups)["note"]


def test_why_blames_the_topology_that_keeps_out_a_groups_last_pod():
    spec = {"schedulingPolicy": {"basic": {}}, "schedulingConstraints": {"topology": [{"key": "rack"}]}}
    objects = [o.manifest("scheduling.k8s.io/v1beta1", "PodGroup", "p", spec=spec)]
    objects += [o.node(name, gpus=8, labels={"rack": name}) for name in "ab"]
    objects += [o.pod(f"p-{index}", gpus=4, schedulingGroup={"podGroupName": "p"}) for index in range(3)]
    for target in ("job/p", "pod/p-2"):
        answer = offline(target, *objects)
        assert "within one rack domain" in answer["message"]
        assert answer["changes"] == ["fits without its PodGroup's topology constraint on rack"]


def test_why_says_that_a_later_step_can_never_fit():
    steps = g.jobset("s", g.replicated_job("a", gpus=1), g.replicated_job("b", pods=3, after={"a": "Complete"}, gpus=8))
    nodes = [o.node(name, gpus=8) for name in "abc"]
    assert offline("job/s", *nodes[:2], steps)["message"] == (
        f"the job would not fit even if the cluster were empty: its largest step needs 24 {GPU}, and the nodes have 16"
    )
    other = o.pod("other", gpus=1, nodeName="a", schedulerName="default-scheduler")
    assert offline("job/s", *nodes, other, steps)["message"].startswith("the job cannot be admitted: ")


def test_why_says_what_to_ask_in_place_of_another_kind():
    for kind, advice in (("cronjob", "berth jobs"), ("jobflow", "berth jobs"), ("mpijob", "as job/x")):
        done = run_berth("why", f"{kind}/x", "-n", "a", "-f", "-", stdin="")
        assert done.returncode == 1 and advice in done.stderr and "namespace" not in done.stderr


def test_why_finds_the_selector_clause():
    clause = "device.attributes['gpu.example.com'].model == 'B200'"
    claim = o.claim("c", o.request(2, f"device.attributes['gpu.example.com'].index >= 1 && {clause}"))
    answer = offline("pod/p", o.device_class(), *o.gpu_node("n", 4), claim, o.pod("p", claim="c"))
    assert (answer["selector"]["clause"], answer["selector"]["matching"], answer["selector"]["devices"]) == (
        clause,
        0,
        4,
    )
    assert answer["changes"] == [f"fits without the selector clause {clause}"]


def test_why_gives_the_reasons_for_cordoned_devices():
    node, devices = o.gpu_node("n", 2)
    node["metadata"]["annotations"] = {"cordon.berth.dev/gpu-0": "fan noise"}
    spec = {
        "deviceSelector": {"pool": "n", "device": "gpu-1"},
        "taint": {"key": "berth.dev/cordoned", "effect": "NoSchedule"},
    }
    reason = {"annotations": {"berth.dev/reason": "RMA"}}
    rule = o.manifest("resource.k8s.io/v1alpha3", "DeviceTaintRule", "r", reason, spec=spec)
    answer = offline("pod/p", o.device_class(), node, devices, rule, o.claim("c", o.request(2)), o.pod("p", claim="c"))
    assert [(each["device"], each["reason"]) for each in answer["cordons"]] == [
        ("gpu-0", "fan noise"),
        ("gpu-1", "RMA"),
    ]


def test_why_counts_the_gpus_of_an_extended_resource_under_a_class():
    served = o.device_class(extendedResourceName=GPU)
    team = o.queue("team", capability={f"deviceclass/{o.DRIVER}": "4"})
    answer = offline("pod/p", served, *o.gpu_node("n", 8), team, o.pod("p", gpus=8, queue="team"))
    assert (answer["need"]["resource"], answer["need"]["amount"]) == (f"deviceclass/{o.DRIVER}", "8")


def test_why_counts_no_use_where_no_node_would_do():
    objects = o.node("n", gpus=1), o.pod("p", gpus=1, nodeSelector={"is": "nowhere"})
    text = run_berth("why", "p", "-f", "-", stdin="".join(map(json.dumps, objects))).stdout
    assert f"Needs   1 {GPU}\n" in text


def test_why_orders_cuts_by_what_they_keep():
    nodes = [each for name in "abc" for each in o.gpu_node(name, 4)]
    template = o.claim_template("t", o.request(4))
    answer = offline("job/g", o.device_class(), *nodes, template, *o.gang("g", 4, template="t"))
    assert answer["changes"] == ["fits with a minimum of 3 pods instead of 4", "fits with 2 GPUs a pod instead of 4"]


def test_why_names_a_member_a_volume_a_taint_and_a_topology():
    stuck = o.pod("g-1", group="g", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}])
    answer = offline("pod/g-0", o.node("n"), o.pod_group("g", 2), o.pod("g-0", group="g"), stuck)
    assert "pod g-1" in answer["message"] and "fits without the volume data" in answer["changes"]

    tainted = o.node("n", taints=[{"key": "team", "effect": "NoSchedule"}])
    assert offline("p", tainted, o.pod("p"))["changes"] == ["fits if it tolerates the taint team"]

    def hypernode(name, tier, kind, *members):
        listed = [{"type": kind, "selector": {"exactMatch": {"name": each}}} for each in members]
        return o.manifest("topology.volcano.sh/v1alpha1", "HyperNode", name, spec={"tier": tier, "members": listed})

    network = [hypernode(f"r{n}", 1, "Node", n) for n in "ab"] + [hypernode("spine", 2, "HyperNode", "ra", "rb")]
    group, *pods = o.gang("g", 2, gpus=1)
    group["spec"]["networkTopology"] = {"mode": "hard", "highestTierAllowed": 1}
    answer = offline("job/g", o.node("a", gpus=1), o.node("b", gpus=1), *network, group, *pods)
    assert "fits with highestTierAllowed 2 instead of 1" in answer["changes"]


def test_why_answers_for_a_job_that_has_no_pods_yet(cluster, scheduler):
    cluster.create(o.node("a", gpus=6), o.node("b", gpus=6), job("big", task("w", 2, {"gpus": 8})))
    scheduler.start()
    eventually(lambda: cluster.items("PodGroup"))
    text = berth(cluster, "why", "job/big")
    assert "no pods yet" in text and "fits with 6 GPUs a pod instead of 8" in text


def test_why_says_how_a_volcano_job_ended_and_which_nodes_one_could_use(cluster, scheduler):
    cluster.create(o.node("a", gpus=1), o.node("b", gpus=8), o.pod("holder", gpus=1, nodeName="a"))
    cluster.create(
        job("broken", policies=on("PodFailed", "RestartJob"), maxRetry=1),
        job("paused", policies=on("PodFailed", "AbortJob")),
        job("choosy", task("w", 1, {"gpus": 1, "nodeSelector": {"kubernetes.io/hostname": "a"}})),
    )
    jobs = Jobs(cluster)
    scheduler.start()
    jobs.reach("broken", "Running", running=1)
    jobs.set_container("broken-w-0", "Failed", exit_code=2)
    jobs.reach("broken", "Failed", retries=1)
    answer = json.loads(berth(cluster, "why", "job/broken", "-o", "json"))
    assert (answer["state"], answer["summary"], answer["reason"]) == ("Finished", "is Failed", "MaxRetryReached")
    assert "broken-w-0 failed with exit code 2" in answer["message"]
    assert "on the 1 node that it could use: 1 in use, 0 free" in berth(cluster, "why", "job/choosy")
    jobs.reach("paused", "Running", running=1)
    cluster.finish_pod("paused-w-0", "Failed")
    jobs.reach("paused", "Aborted")
    cluster.delete("Pod", "paused-w-0")
    assert json.loads(berth(cluster, "why", "job/paused", "-o", "json"))["summary"] == "is Aborted"


def test_why_queues_and_plan_speak_of_jobs_without_pods_by_their_own_names(cluster, scheduler):
    def two(name, **spec):
        return job(name, task("w", 2, {"gpus": 1}), **{"queue": "team"} | spec)

    chain = job("chain", task("a"), task("b", dependsOn={"name": ["a"]}))
    cluster.create(o.node("n", gpus=8), o.queue("team", capability={GPU: "2"}), two("first"), chain)
    scheduler.start()
    eventually(lambda: len(cluster.bindings()), 3)
    eventually(lambda: "task b waits for the pods of a to be ready" in berth(cluster, "why", "job/chain"))
    assert "the kubelets have yet to start 2" in berth(cluster, "why", "job/first")

    cluster.create(two("next"), two("stray", queue="nowhere"))
    eventually(lambda: len(cluster.items("PodGroup")), 4)
    assert "default/first has 2 (queue team" in berth(cluster, "why", "job/next")
    assert 'queue "nowhere" does not exist' in berth(cluster, "why", "job/stray")

    def plan(*objects):
        files = ["-f", "-"] if objects else []
        text = berth(cluster, "plan", "--live", *files, "-o", "json", stdin="".join(map(json.dumps, objects)))
        return {each["job"]: each["reason"] for each in json.loads(text)["jobs"]}

    before = plan()
    assert (list(before), before["default/next"]) == (["default/next", "default/stray"], "QuotaExceeded")
    assert plan(o.queue("team", capability={GPU: "4"})) == before | {"default/next": "Admitted"}
    assert berth(cluster, "plan", "--live").endswith("of the jobs without pods, 0 to admit and 2 waiting\n")
    queues = {each["name"]: each for each in json.loads(berth(cluster, "queues", "-o", "json"))["queues"]}
    assert (queues["team"]["waiting"][GPU], queues["team"]["waitingGangs"]) == ("2", 1)

    # Submitted again, a Job gives up its pods and its place.
    assert plan(job("first", task("w", 1, {"gpus": 1})))["default/next"] == "Admitted"
    assert list(plan(job("next", task("w", 1, {"gpus": 1})))) == ["default/stray"]

    cluster.create(job("theirs", schedulerName="other"))
    assert "if it answers to the schedulerName other" in berth(cluster, "why", "job/theirs")


def test_plan_starts_a_suspended_job_whole_if_it_names_a_queue():
    def started(gpus, **labels):
        template = task(pod={"gpus": 1})["template"]
        template["spec"]["schedulerName"] = "berth"
        batch = o.manifest("batch/v1", "Job", "j", spec={"suspend": True, "parallelism": 2, "template": template})
        batch["metadata"]["labels"] = labels
        done = run_berth("plan", "-f", "-", "-o", "json", stdin=json.dumps(o.node("n", gpus=gpus)) + json.dumps(batch))
        return {verdict: len(pods) for verdict, pods in json.loads(done.stdout).items() if pods}

    queue = {"volcano.sh/queue-name": "default"}
    assert [started(2), started(2, **queue), started(1, **queue)] == [{}, {"bind": 2}, {"wait": 2}]


def test_queues_shows_the_tree(cluster):
    cluster.create(o.node("n", gpus=8), o.queue("org", deserved={GPU: "8"}))
    cluster.create(*(o.queue(name, parent="org", deserved={GPU: "4"}) for name in "ab"))
    cluster.create(o.pod("borrower", gpus=6, queue="a", nodeName="n"), o.pod("waiter", gpus=3, queue="b"))
    queues = {each["name"]: each for each in json.loads(berth(cluster, "queues", "-o", "json"))["queues"]}
    assert list(queues) == ["root", "default", "org", "a", "b"]
    assert [queues["a"][key][GPU] for key in ("used", "deserved", "borrowed")] == ["6", "4", "2"]
    assert (queues["b"]["waiting"][GPU], queues["b"]["waitingGangs"], queues["org"]["runningGangs"]) == ("3", 1, 1)

    lines = berth(cluster, "queues").splitlines()
    assert lines[4].startswith("    a ") and lines[4][lines[0].index("BORROWED")] == "2"
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    subprocess.run([BERTH, "queues", "--kubeconfig", cluster.kubeconfig], stdout=theirs, env=environment, check=True)
    assert b"\x1b[1mQUEUE" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


def test_queues_shows_what_terminating_pods_hold(cluster):
    cluster.create(o.node("n", gpus=8), o.queue("a"), o.pod("slow", gpus=6, queue="a", nodeName="n"))
    assert "TERMINATING" not in berth(cluster, "queues")
    cluster.delete("Pod", "slow", grace_seconds=600)
    queues = json.loads(berth(cluster, "queues", "-o", "json"))["queues"]
    amounts = {each["name"]: (each["used"].get(GPU), each["terminating"].get(GPU)) for each in queues}
    assert amounts == {"root": (None, "6"), "a": (None, "6"), "default": (None, None)}
    held = berth(cluster, "queues").partition("STILL HELD BY TERMINATING PODS")[2]
    assert held.split() == ["root", GPU, "6", "a", GPU, "6"]


def test_a_live_plan_and_a_dump_agree_and_use_the_schedulers_configuration(cluster, scheduler, tmp_path):
    keeper = o.pod("keeper", template="t", labels={"env": "prod"})
    keeper["metadata"]["annotations"]["example.com/token"] = "SECRET"
    keeper["spec"]["containers"][0] |= {"env": [{"name": "KEY", "value": "SECRET"}], "args": ["--key=SECRET"]}
    config = [{"opaque": {"driver": o.DRIVER, "parameters": {"licence": "SECRET"}}}]
    cluster.create(o.device_class(), *o.gpu_node("n", 2), o.claim_template("t", config=config))
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(keeper))
    cluster.create(
        o.queue("team", capability={f"deviceclass/{o.DRIVER}": "0"}), o.pod("held", template="t", queue="team")
    )
    cluster.start_controller_manager()
    scheduler.start(config={"acceleratorNodes": "exclusive"})
    eventually(cluster.bindings, {"keeper": "n"})
    eventually(lambda: "capability" in why(cluster, "held"))
    eventually(lambda: annotation(cluster, "root", "berth.dev/scheduler-config"))

    dump = tmp_path / "dump.json"
    dump.write_text(berth(cluster, "dump"))
    assert "SECRET" not in dump.read_text() and '"env":"prod"' in dump.read_text()
    change = json.dumps(o.queue("team")) + json.dumps(o.pod("loader"))
    live = json.loads(berth(cluster, "plan", "--live", "-f", "-", "-o", "json", stdin=change))
    assert [each["pod"] for each in live["bind"]] == ["default/held"]
    assert "kept for pods that use accelerators" in live["wait"][0]["message"]
    replay = run_berth("plan", "-f", dump, "-f", "-", "-o", "json", stdin=change)
    assert (json.loads(replay.stdout), replay.stderr) == (live, "")
    stays(cluster.bindings, {"keeper": "n"})


def test_bash_completes_commands_flags_and_choices():
    def complete(*words):
        script = 'source <("$0" completion bash); COMP_WORDS=("$0" "$@"); COMP_CWORD=$#; _berth_complete'
        command = ["bash", "-c", f'{script}; echo "${{COMPREPLY[@]}}"', BERTH, *words]
        return subprocess.run(command, capture_output=True, text=True, check=True, cwd=ROOT).stdout.split()

    assert complete("w") == ["why"]
    assert complete("sandbox", "") == ["up", "down"]
    assert complete("plan", "--l") == ["--live"]
    assert complete("plan", "--live", "-o", "") == ["text", "json"]
    assert complete("plan", "-f", "") == []
