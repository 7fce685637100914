// The figures at the top, and the tables.

const MOST_ROWS = 150;

// A column is [title, class, function from a row to the cell's content].
function fillTable(id, rows, columns, whenEmpty) {
  if (rows.length === 0) return byId(id).replaceChildren(element("p", "faint", whenEmpty));
  const head = element("tr", "", ...columns.map(([title, kind]) => element("th", kind, title)));
  const line = (row) => element("tr", "", ...columns.map(([, kind, cell]) => element("td", kind, cell(row))));
  const table = element("table", "", head, ...rows.slice(0, MOST_ROWS).map(line));
  const more = element("p", "faint", `These are the first ${MOST_ROWS}. The filter finds the others.`);
  byId(id).replaceChildren(table, rows.length > MOST_ROWS ? more : "");
}

function drawFigures(state) {
  const { allocated, free, unavailable, scattered } = state.accelerators;
  const total = allocated + free + unavailable;
  const percent = (part, whole) => `${whole ? Math.round((100 * part) / whole) : 0}%`;
  const closed = state.nodes.filter((node) => node.closure).length;
  const figures = [
    ["GPUs allocated", allocated / 1000, `${percent(allocated, total)} of ${number(total / 1000)}`],
    ["GPUs free", free / 1000, `${percent(scattered, free)} on partly used nodes`],
    ["GPUs unavailable", unavailable / 1000, "tainted, or on closed nodes"],
    ["Nodes", state.nodes.length, `${number(closed)} closed`],
    ["Gangs waiting", state.waitCount, `${number(state.queues[0].runningGangs)} running`],
  ];
  const figure = ([title, value, note]) =>
    element("div", "", title, element("strong", "", number(value)), element("span", "faint", note));
  byId("figures").replaceChildren(...figures.map(figure));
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

function drawQueues(state, { resource, queues, seek }) {
  const used = (queue) => queue.used[resource] ?? 0;
  const deserved = (queue) => (queue.parent ? queue.deserved[resource] : state.capacity[resource]);
  const shown = (value) => (value === undefined ? "–" : amount(resource, value));
  const scale = Math.max(...state.queues.map((queue) => Math.max(used(queue), deserved(queue) ?? 0))) || 1;
  const parents = new Set(state.queues.map((queue) => queue.parent));
  const colour = (queue) => colourOf(parents.has(queue.name) ? "" : queue.name);
  const name = (queue) => {
    const note = queue.problem ? element("div", "faint bad", queue.problem) : queue.closed ? " (closed)" : "";
    const link = element("button", "link", swatch(colour(queue), queue.name));
    link.onclick = () => seek(queue.parent ? queue.name : "");
    const label = styled(element("div", "", link, note), {
      paddingLeft: `${14 * queue.depth}px`,
    });
    label.title = `guarantee ${shown(queue.guarantee[resource])}, capability ${shown(queue.capability[resource])}`;
    return label;
  };
  const borrowed = (queue) =>
    queue.parent && used(queue) > deserved(queue) ? used(queue) - deserved(queue) : undefined;
  const columns = [
    ["Queue", "", name],
    ["", "gauge", (queue) => quotaBar(used(queue), deserved(queue), scale, colour(queue))],
    ["Used", "number", (queue) => shown(used(queue))],
    ["Deserved", "number", (queue) => shown(deserved(queue))],
    ["Borrowed", "number", (queue) => shown(borrowed(queue))],
    ["Waiting", "number", (queue) => shown(queue.waiting[resource])],
  ];
  fillTable("queues", branchesOf(state.queues, queues), columns, "No queue matches.");
}

function drawWaits(state, { resource, matches, queues }) {
  const waits = state.waits.filter((wait) => queues.has(wait.queue) || matches(wait.gang, wait.queue, wait.reason));
  byId("wait-count").textContent = number(state.waitCount);
  const columns = [
    ["Gang", "", (wait) => wait.gang],
    ["Queue", "", (wait) => swatch(colourOf(wait.queue), wait.queue)],
    ["In line", "number", (wait) => wait.place || "–"],
    ["Pods", "number", (wait) => number(wait.pods)],
    ["Needs", "number", (wait) => amount(resource, wait.ask[resource] ?? 0)],
    ["Age", "number", (wait) => age(state.at - wait.created)],
    ["Reason", "", (wait) => element("span", "badge warn", wait.reason)],
    ["Why", "prose", (wait) => wait.message],
  ];
  fillTable("waits", waits, columns, state.waitCount ? "No waiting gang matches." : "Nothing waits.");
}

function drawEvictions(state, { matches }) {
  const evictions = state.evictions.filter((each) => matches(...each.pods, each.reason, each.message));
  const pods = (each) => {
    const more = each.count > 1 ? element("span", "faint", ` and ${number(each.count - 1)} more`) : "";
    const first = each.pods.find((pod) => matches(pod)) ?? each.pods[0];
    return Object.assign(element("span", "", first, more), { title: each.pods.join("\n") });
  };
  const columns = [
    ["When", "", (each) => `${age(state.at - each.at)} ago`],
    ["Pods", "", pods],
    ["Reason", "", (each) => element("span", "badge bad", each.reason + (each.reportOnly ? " (report only)" : ""))],
    ["Why", "prose", (each) => each.message],
  ];
  fillTable("evictions", evictions, columns, state.evictions.length ? "No eviction matches." : "None.");
}
