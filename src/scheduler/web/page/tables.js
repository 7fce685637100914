// The figures at the top, and the tables.

const MOST_ROWS = 150;

// A column is [title, class, function from a row to the cell's content]. On a phone each row becomes a card, whose
// cells show their titles themselves. `found` is how many rows there are in all.
function fillTable(id, rows, columns, whenEmpty, found = rows.length) {
  if (rows.length === 0) return fill(id, element("p", "faint", whenEmpty));
  const head = element("tr", "head", ...columns.map(([title, kind]) => element("th", kind, title)));
  const cellOf = (row, [title, kind, content]) => {
    const cell = element("td", kind, ...[content(row)].flat());
    if (title) cell.dataset.title = title;
    return cell;
  };
  const line = (row) => element("tr", "", ...columns.map((column) => cellOf(row, column)));
  const table = element("table", "", head, ...rows.slice(0, MOST_ROWS).map(line));
  const more = element("p", "faint", `The first ${MOST_ROWS} of ${number(found)}. A search finds the others.`);
  fill(id, table, found > MOST_ROWS ? more : "");
}

function drawFigures(state) {
  const { allocated, free, unavailable, scattered } = state.accelerators;
  const total = allocated + free + unavailable;
  const percent = (part, whole) => `${whole ? Math.round((100 * part) / whole) : 0}%`;
  const closed = state.nodes.filter((node) => node.closure).length;
  const figures = [
    ["GPUs allocated", allocated / 1000, `${percent(allocated, total)} of ${number(total / 1000)}`],
    ["GPUs free", free / 1000, `${percent(scattered, free)} on partly used nodes`],
    ["GPUs unavailable", unavailable / 1000, "on closed nodes, or tainted"],
    ["Nodes", state.nodes.length, `${number(closed)} closed or tainted`],
    ["Jobs waiting", state.waits.total, `${number(state.running.total)} running`],
  ];
  const figure = ([title, value, note]) =>
    element("div", "", title, element("strong", "", number(value)), element("span", "faint", note));
  fill("figures", ...figures.map(figure));
  // What was searched for comes first.
  byId("figures").hidden = Boolean(chosen("q"));
  byId("chosen").hidden = !chosen("queue");
  fill("chosen", `Only the queue ${chosen("queue")}, and those below it. `, link("all", { queue: "" }, "Show all"));
}

function quotaBar(used, deserved, scale, colour) {
  const share = (value) => `${Math.min((100 * value) / scale, 100)}%`;
  const bar = element("div", "bar", styled(element("div"), { width: share(used), background: colour }));
  if (deserved === undefined) return bar;
  if (used > deserved) {
    bar.append(styled(element("div", "borrowed"), { left: share(deserved), width: share(used - deserved) }));
  }
  bar.append(styled(element("div", "tick"), { left: share(deserved) }));
  return bar;
}

// The queues that are sought, with their ancestors.
function branchesOf(queues, sought) {
  const kept = new Set(sought);
  for (const queue of [...queues].reverse()) if (kept.has(queue.name)) kept.add(queue.parent);
  return queues.filter((queue) => kept.has(queue.name));
}

function drawQueues(state, { resource, queues }) {
  const used = (queue) => queue.used[resource] ?? 0;
  const deserved = (queue) => (queue.parent ? queue.deserved[resource] : state.capacity[resource]);
  const shown = (value) => (value === undefined ? "–" : amount(resource, value));
  const scale = Math.max(...state.queues.map((queue) => Math.max(used(queue), deserved(queue) ?? 0))) || 1;
  const parents = new Set(state.queues.map((queue) => queue.parent));
  const colour = (queue) => colourOf(parents.has(queue.name) ? "" : queue.name);
  const name = (queue) => {
    const note = queue.problem ? element("div", "faint bad", queue.problem) : queue.closed ? " (closed)" : "";
    const changes = { queue: queue.parent && queue.name !== chosen("queue") ? queue.name : "" };
    const label = element("div", "", link(queue.name, changes, swatch(colour(queue), queue.name)), note);
    styled(label, { paddingLeft: `${14 * queue.depth}px` });
    label.title = `guarantee ${shown(queue.guarantee[resource])}, capability ${shown(queue.capability[resource])}`;
    return label;
  };
  const borrowed = (queue) =>
    queue.parent && used(queue) > deserved(queue) ? used(queue) - deserved(queue) : undefined;
  const columns = [
    ["Queue", "name", name],
    ["", "gauge", (queue) => quotaBar(used(queue), deserved(queue), scale, colour(queue))],
    ["Used", "number", (queue) => shown(used(queue))],
    ["Deserved", "number", (queue) => shown(deserved(queue))],
    ["Borrowed", "number", (queue) => shown(borrowed(queue))],
    ["Waiting", "number", (queue) => shown(queue.waiting[resource])],
  ];
  fillTable("queues", branchesOf(state.queues, queues), columns, "No queue matches.");
}

const tally = ({ found, total }) => (found === total ? number(total) : `${number(found)} found, of ${number(total)}`);

// What a waiting job's next step takes.
function needsOf({ neededGpus, ask }) {
  if (neededGpus > 0) return counted(neededGpus / 1000, "GPU");
  return ask?.cpu > 0 ? counted(ask.cpu, "CPU") : "–";
}

const JOB_COLUMNS = [
  ["Job", "name", (job) => [jobLink(job), " ", faint(job.kind)]],
  ["Queue", "word", (job) => queueLink(job.queue, `${job.kind} ${job.name}`)],
  ["User", "word", (job) => job.user],
];

function drawWaits({ waits, at }) {
  byId("wait-count").textContent = tally(waits);
  const why = (job) => [job.reason ? element("span", "badge warn", job.reason) : "", " ", job.message ?? ""];
  const columns = [
    ...JOB_COLUMNS,
    ["In line", "number", (job) => job.place || "–"],
    ["Needs", "number", needsOf],
    ["Age", "number", (job) => age(at - job.created)],
    ["Why", "prose", why],
  ];
  fillTable("waits", waits.rows, columns, waits.total ? "No waiting job matches." : "Nothing waits.", waits.found);
}

function drawRunning({ running, at }) {
  byId("running-count").textContent = tally(running);
  const nodes = ({ node, nodeCount, kind, name }) => [
    node ? nodeLink(node, `${kind} ${name}`) : "–",
    nodeCount > 1 ? ` and ${number(nodeCount - 1)} more` : "",
  ];
  const columns = [
    ...JOB_COLUMNS,
    ["State", "", (job) => (job.state === "Waiting" ? "Partly running" : job.state)],
    ["GPUs", "number", (job) => number(job.gpus / 1000)],
    ["Pods", "number", (job) => number(job.placed)],
    ["Running for", "number", (job) => (job.started ? age(at - job.started) : "–")],
    ["Nodes", "word", nodes],
  ];
  const none = running.total ? "No running job matches." : "Nothing runs.";
  fillTable("running", running.rows, columns, none, running.found);
}

function drawWeeks({ weeks }, { queues }) {
  const known = (queue) => queues.has(queue.name) || (!chosen("queue") && matches(queue.name));
  const week = ({ name, weeks: uses }, i) => {
    const { used, fair } = uses[i];
    if (used === 0) return "–";
    const scale = Math.max(...uses.flatMap((use) => [use.used, use.fair]));
    const part = fair > 0 ? faint(` ${number(Math.round((100 * used) / fair))}% of share`) : "";
    const bar = quotaBar(used, fair || undefined, scale, colourOf(name));
    return [number(used < 10 ? used : Math.round(used)), part, bar];
  };
  const columns = [
    ["Queue", "name", (queue) => queueLink(queue.name, queue.name)],
    ...weeks.mondays.map((monday, i) => [DAYS.format(monday), "week", (queue) => week(queue, i)]),
  ];
  const none = weeks.queues.length ? "No queue matches." : "None is recorded yet.";
  fillTable("weeks", weeks.queues.filter(known), columns, none);
}

const purposeOf = (booking) => booking.queues.join(", ") || "maintenance";

function drawBookings({ bookings, at }, { queues }) {
  const FEW = 4;
  const found = bookings
    .filter((each) => !chosen("queue") || each.queues.length === 0 || each.queues.some((name) => queues.has(name)))
    .filter((each) => [each.name, purposeOf(each), ...each.nodes].some(matches))
    .sort((a, b) => a.start - b.start);
  const nodes = ({ name, nodes: all, problem }) => [
    ...[...new Set([...all.filter(matches), ...all])]
      .slice(0, FEW)
      .flatMap((node) => [nodeLink(node, `${name} ${node}`), " "]),
    all.length > FEW ? `and ${number(all.length - FEW)} more ` : "",
    element("span", "bad", problem),
  ];
  const columns = [
    ["Reservation", "name", (each) => each.name],
    ["For", "word", purposeOf],
    ["Begins", "", ({ start }) => (start > at ? `in ${age(start - at)}` : element("span", "badge warn", "under way"))],
    ["When", "word", (each) => MOMENTS.formatRange(each.start, each.end)],
    ["Nodes", "prose", nodes],
  ];
  fillTable("bookings", found, columns, bookings.length ? "No Reservation matches." : "Nothing is booked.");
}

function fillEvictions(id, evictions, at, whenEmpty) {
  const pods = ({ serial, pods: names, count }) => {
    const open = chosen("eviction") === String(serial);
    const offer = open ? "Show fewer" : `Show all ${number(count)}`;
    const toggle = link(`eviction ${serial}`, { eviction: open ? "" : serial }, offer);
    return [element("div", "lines", names.join("\n")), open || count > names.length ? toggle : ""];
  };
  const reason = (each) => element("span", "badge bad", each.reason + (each.reportOnly ? " (report only)" : ""));
  const columns = [
    ["Pods", "name", pods],
    ["When", "", (each) => `${age(at - each.at)} ago`],
    ["Why", "prose", (each) => [reason(each), " ", each.message]],
  ];
  fillTable(id, evictions, columns, whenEmpty);
}

const drawEvictions = ({ evictions, at }) =>
  fillEvictions("evictions", evictions, at, chosen("q") ? "No eviction matches." : "None.");
