// The map: a tile for each node and a cell for each GPU, on one canvas, so that thousands of nodes cost no elements.

const MAP = { height: 500, smallestCell: 3, largestCell: 26, labelledCell: 18, legend: 16 };

const NODE_CHOICES = new Map([
  ["gpus", (node) => node.cells.length > 0],
  ["free", (node) => !node.closure && node.cells.some((cell) => cell.used < 1 && !cell.tainted)],
  ["unwell", (node) => node.closure || node.cells.some((cell) => cell.tainted)],
  ["all", () => true],
]);

// The name of the node that the arrow keys are on.
let mapCursor = "";

function unpackNodes(map) {
  const owners = map.owners.map(([name, queue, found]) => ({ name, queue, found }));
  return map.nodes.map(([name, closure, numbers]) => {
    const cells = [];
    for (let i = 0; i < numbers.length; ) {
      const cell = { tainted: numbers[i++], parts: [], used: 0 };
      for (let left = numbers[i++]; left > 0; --left) {
        cell.parts.push({ owner: owners[numbers[i++]], used: numbers[i] / 1000 });
        cell.used += numbers[i++];
      }
      cell.used /= 1000;
      cells.push(cell);
    }
    return { name, closure, cells };
  });
}

// A different label for each name, no wider than `fits` allows. Long names lose the words that they all have, and then
// their beginnings. Any that are still alike are numbered.
function labelsFor(names, fits) {
  const wordsOf = (name) => name.split(/(?=[-.])/);
  const long = names.filter((name) => !fits(name)).map(wordsOf);
  const common = (word) => long.length > 1 && long.every((words) => words.includes(word));
  const cut = (text, prefix = "") => {
    let label = text;
    for (let i = 1; i < text.length && !fits(prefix + label); ++i) label = `…${text.slice(i)}`;
    return prefix + label;
  };
  const labels = names.map((name) => {
    if (fits(name)) return name;
    const kept = wordsOf(name).map((word) => (common(word) ? "…" : word));
    return cut(kept.join("").replace(/…+[-.]?/g, "…"));
  });
  const repeated = (label) => labels.indexOf(label) !== labels.lastIndexOf(label);
  return labels.map((label, i) => (repeated(label) ? cut(label, `${i + 1} `) : label));
}

// The largest tiles of four cells by two with which all the nodes fit.
function layOut(count, width) {
  for (let cell = MAP.largestCell; ; --cell) {
    const gap = Math.max(Math.round(cell / 2.5), 1);
    const label = cell >= MAP.labelledCell ? 16 : 0;
    const columns = Math.max(Math.floor((width + gap) / (4 * cell + gap)), 1);
    const [across, down] = [Math.floor((width + gap) / columns), 2 * cell + gap + label];
    const height = Math.ceil(count / columns) * down;
    if (height <= MAP.height || cell === MAP.smallestCell) return { cell, label, across, down, columns, height };
  }
}

function drawCell(pen, cell, [x, y, width, height], theme, opacityOf) {
  pen.globalAlpha = opacityOf();
  if (cell.used < 1) {
    pen.fillStyle = theme.free;
    pen.fillRect(x, y, width, height);
  }
  let top = y + height;
  for (const { owner, used } of cell.parts) {
    top -= height * used;
    pen.globalAlpha = opacityOf(owner);
    pen.fillStyle = owner.queue ? colourOf(owner.queue) : theme.other;
    pen.fillRect(x, top, width, height * used);
  }
  if (cell.tainted) {
    // An owner still shows around the mark, where there is room.
    const inset = cell.used > 0 && width > 8 ? width / 4 : 0;
    pen.fillStyle = theme.bad;
    pen.fillRect(x + inset, y + inset, width - 2 * inset, height - 2 * inset);
  }
}

function drawTile(pen, node, [x, top], { cell: size, label }, theme, lit) {
  const [y, width, height, gap] = [top + label, 4 * size, 2 * size, size > 12 ? 2 : size > 5 ? 1 : 0];
  const columns = Math.max(Math.ceil(Math.sqrt(2 * node.cells.length)), 4);
  const side = width / columns;
  const tall = Math.min(side, height / Math.ceil(node.cells.length / columns));
  const opacityOf = (owner) => (lit || owner?.found ? (node.closure ? 0.5 : 1) : 0.2);
  node.cells.forEach((cell, i) => {
    const [left, upper] = [x + (i % columns) * side, y + Math.floor(i / columns) * tall];
    drawCell(pen, cell, [left, upper, Math.max(side - gap, 1), Math.max(tall - gap, 1)], theme, opacityOf);
  });
  pen.globalAlpha = 1;
  if (node.closure || node.cells.length === 0) {
    pen.strokeStyle = node.closure === "down" ? theme.bad : node.closure ? theme.warn : theme.other;
    pen.beginPath();
    pen.rect(x + 0.5, y + 0.5, width - gap - 1, height - gap - 1);
    if (node.closure) pen.lineTo(x + width - gap, y + height - gap);
    pen.stroke();
  }
}

function describeTile(node) {
  const owners = new Map();
  for (const { owner, used } of node.cells.flatMap((cell) => cell.parts)) {
    const text = owner.name ? `${owner.name} (${owner.queue || "another scheduler"})` : "a claim";
    owners.set(text, (owners.get(text) ?? 0) + used);
  }
  const tainted = node.cells.filter((cell) => cell.tainted).length;
  const title = [node.name, node.closure, counted(node.cells.length, "GPU"), tainted && `${tainted} tainted`];
  const lines = [...owners].slice(0, 16).map(([owner, used]) => `${number(used)} × ${owner}`);
  return [title.filter(Boolean).join(", "), ...lines].join("\n");
}

function drawMapLegend(nodes, theme) {
  const queues = new Set();
  for (const node of nodes) for (const cell of node.cells) for (const { owner } of cell.parts) queues.add(owner.queue);
  queues.delete("");
  const named = [...queues].sort().slice(0, MAP.legend);
  fill(
    "map-legend",
    ...named.map((queue) => swatch(colourOf(queue), queue)),
    queues.size > named.length ? `and ${number(queues.size - named.length)} more queues` : "",
    swatch(theme.other, "no queue"),
    swatch(theme.free, "free"),
    swatch(theme.bad, "tainted GPU"),
    element("span", "", element("span", "swatch struck warn"), "cordoned, tainted, in maintenance or outside the pool"),
    element("span", "", element("span", "swatch struck bad"), "down"),
  );
}

function steerMap(nodes, layout, cornerOf) {
  const canvas = byId("map");
  const nodeAt = (x, y) => {
    const column = Math.floor(x / layout.across);
    return column < layout.columns ? nodes[Math.floor(y / layout.down) * layout.columns + column] : undefined;
  };
  addTip(canvas, (x, y) => nodeAt(x, y) && describeTile(nodeAt(x, y)));
  canvas.onclick = (event) => {
    mapCursor = nodeAt(event.offsetX, event.offsetY)?.name ?? "";
    go({ node: mapCursor });
  };
  const steps = new Map([
    ["ArrowLeft", -1], ["ArrowRight", 1], ["ArrowUp", -layout.columns], ["ArrowDown", layout.columns],
    ["Home", -nodes.length], ["End", nodes.length], ["Enter", 0], [" ", 0],
  ]);
  canvas.onkeydown = (event) => {
    if (!steps.has(event.key) || event.altKey || nodes.length === 0) return;
    event.preventDefault();
    const from = Math.max(nodes.findIndex((node) => node.name === mapCursor), 0);
    const to = Math.min(Math.max(from + steps.get(event.key), 0), nodes.length - 1);
    mapCursor = nodes[to].name;
    if (steps.get(event.key) === 0) return go({ node: mapCursor });
    byId("map-frame").scrollTop = cornerOf(to)[1] - MAP.height / 2;
    draw();
  };
}

function drawMap(state) {
  const theme = Object.fromEntries(["free", "other", "bad", "warn", "faint"].map((name) => [name, themed(name)]));
  const byName = (node) => !chosen("queue") && matches(node.name);
  const owned = (cell) => cell.parts.some((part) => part.owner.found);
  byId("map-show").value = NODE_CHOICES.has(chosen("show")) ? chosen("show") : "gpus";
  const named = new Set(state.nodes.filter(chosen("q") || chosen("queue") ? byName : () => true));
  const nodes = state.nodes
    .filter(NODE_CHOICES.get(byId("map-show").value))
    .filter((node) => named.has(node) || node.cells.some(owned));
  byId("map-count").textContent = `${number(nodes.length)} of ${number(state.nodes.length)}`;

  const width = byId("map-frame").clientWidth;
  const layout = layOut(nodes.length, width);
  const cornerOf = (i) => [(i % layout.columns) * layout.across, Math.floor(i / layout.columns) * layout.down];
  const pen = surface(byId("map"), width, Math.max(layout.height, 1));
  nodes.forEach((node, i) => drawTile(pen, node, cornerOf(i), layout, theme, named.has(node)));
  const fits = (text) => pen.measureText(text).width <= 4 * layout.cell - 2;
  pen.fillStyle = theme.faint;
  for (const [i, label] of labelsFor(layout.label ? nodes.map((node) => node.name) : [], fits).entries()) {
    pen.fillText(label, cornerOf(i)[0], cornerOf(i)[1] + layout.label - 4);
  }

  const indexOf = (name) => nodes.findIndex((node) => node.name === name);
  const cursor = byId("map").matches(":focus-visible") && nodes.length > 0 ? Math.max(indexOf(mapCursor), 0) : -1;
  Object.assign(pen, { strokeStyle: themed("ink"), lineWidth: 2 });
  for (const [x, y] of [indexOf(chosen("node")), cursor].filter((i) => i >= 0).map(cornerOf)) {
    pen.strokeRect(x + 1, y + layout.label + 1, 4 * layout.cell - 3, 2 * layout.cell - 3);
  }
  fill("map-cursor", cursor < 0 ? "" : describeTile(nodes[cursor]).replaceAll("\n", "; "));
  drawMapLegend(nodes, theme);
  steerMap(nodes, layout, cornerOf);
}

// `node` is null if the chosen one does not exist.
function drawNode(node, { bookings }) {
  const name = chosen("node");
  byId("node").hidden = !name;
  if (!name) return;
  const line = (...children) => element("p", "", ...children);
  const close = link("close", { node: "" }, "Close");
  const title = element("h3", "", element("span", "", name), element("span", "warn", node?.closure ?? ""), close);
  if (!node) return fill("node", title, line("There is no such node."));
  const booked = bookings
    .filter((booking) => booking.nodes.includes(name))
    .map((each) => line(`Booked for ${purposeOf(each)}: ${MOMENTS.formatRange(each.start, each.end)}`));
  const tenants = node.tenants.map(({ pod, queue, devices, gpus, terminating }) => {
    const holds = [devices.map(deviceName).join(", "), counted(gpus / 1000, "GPU")];
    const notes = [queue || "another scheduler", ...holds, terminating && "terminating"].filter(Boolean);
    return line(swatch(colourOf(queue), queue ? podLink(pod, pod) : pod), " ", faint(notes.join(" · ")));
  });
  const devices = node.devices.map((device) => {
    const notes = [device.product, `${number(device.free / 10)}% free`].filter(Boolean).join(" · ");
    return line(deviceName(device.id), " ", faint(notes), " ", element("span", "bad", device.taint ?? ""));
  });
  fill("node", title, ...booked, ...(tenants.length ? tenants : [line("No pod holds a GPU here.")]), ...devices);
}
