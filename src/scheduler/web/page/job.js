// One job's own view.

// From [title, content] pairs, without those that are empty.
function definitions(pairs) {
  const entry = ([title, content]) => [element("dt", "", title), element("dd", "", ...[content].flat())];
  return element("dl", "", ...pairs.filter(([, content]) => content).flatMap(entry));
}

function drawJobFacts({ job, at }) {
  const back = link("back", NO_JOB, "All jobs");
  if (!job) {
    const text =
      "The scheduler has no pod or group of that name. The job may be suspended, or it may have ended and been " +
      "deleted. berth why and berth history can tell.";
    const name = element("span", "", chosen("job") || chosen("pod"));
    return fill("job-facts", element("h2", "", name, back), element("p", "", text));
  }
  const state = element("span", `badge ${job.state === "Running" ? "good" : "warn"}`, job.state);
  const holds = `${counted(job.gpus / 1000, "GPU")} on ${counted(job.nodeCount, "node")}`;
  const facts = definitions([
    ["Queue", queueLink(job.queue, "")],
    ["User", job.user],
    ["Submitted", `${MOMENTS.format(job.created)}, ${age(at - job.created)} ago`],
    ["Started", job.started && `${MOMENTS.format(job.started)}, ${age(at - job.started)} ago`],
    ["Holds", job.placed > 0 && holds],
    ["Needs", job.state === "Waiting" && needsOf(job)],
    ["In line", job.place && `number ${number(job.place)}`],
    ["Estimated start", job.estimatedStart && MOMENTS.format(job.estimatedStart)],
    ["Waits because", job.reason && [element("span", "badge warn", job.reason), " ", job.message]],
  ]);
  fill("job-facts", element("h2", "", element("span", "", job.name), faint(job.kind), state, back), facts);
}

// The command prints a sentence, and then indented lines that may begin with a title.
function drawWhy({ job }, why) {
  byId("job-why").hidden = job?.state !== "Waiting";
  if (byId("job-why").hidden) return;
  const again = Object.assign(element("button", "", "Ask again"), { onclick: () => askWhy(true) });
  again.dataset.key = "again";
  const note = faint(why.answer && !why.asking ? `as of ${clock(why.answer.at)}` : "asking…");
  const title = element("h2", "", "What berth why says", note, again);
  if (!why.answer) return fill("job-why", title);
  if (why.answer.failed) return fill("job-why", title, element("p", "bad lines", why.answer.text));
  const [sentence, ...lines] = why.answer.text.split("\n");
  const pairOf = (line) => line.match(/^ {1,2}(\S.*?) {2,}(.*)/)?.slice(1) ?? ["", line.trim()];
  fill("job-why", title, element("p", "", sentence), definitions(lines.map(pairOf)));
}

function drawJob(state, why) {
  const { job } = state;
  drawJobFacts(state);
  drawWhy(state, why);
  const namespace = job?.name.slice(0, job.name.indexOf("/") + 1);
  const isAsked = (pod) => namespace + pod.name === chosen("pod");
  const pods = (job?.pods ?? []).toSorted((a, b) => isAsked(b) - isAsked(a));
  const columns = [
    ["Pod", "name", (pod) => (isAsked(pod) ? element("strong", "", pod.name) : pod.name)],
    ["State", "", (pod) => pod.state],
    ["Node", "word", (pod) => (pod.node ? nodeLink(pod.node, pod.name) : "–")],
    ["GPUs", "number", (pod) => (pod.node ? number(pod.gpus / 1000) : "–")],
    ["Devices", "word", (pod) => pod.devices.map(deviceName).join(", ") || "–"],
  ];
  byId("pod-count").textContent = number(job?.podCount ?? 0);
  fillTable("pods", pods, columns, "None exists.", job?.podCount);
  const name = job?.name ?? (chosen("job") || chosen("pod"));
  const own = state.evictions.filter((each) => each.pods.some((pod) => pod === name || pod.startsWith(`${name}-`)));
  fillEvictions("job-evictions", own, state.at, "None.");
}
