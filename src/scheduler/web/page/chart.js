// Allocation over time, as areas stacked by queue.

const CHART = { height: 240, left: 58, top: 8, bottom: 20, bands: 8 };

// The queues that have used the most, each with its amount in every sample, and then all the others as one.
function bandsOf(uses) {
  const sums = new Map();
  for (const [queue, used] of uses.flatMap((use) => use.queues)) sums.set(queue, (sums.get(queue) ?? 0) + used);
  const greatest = [...sums.keys()].sort((a, b) => sums.get(b) - sums.get(a)).slice(0, CHART.bands);
  const bands = greatest.sort().map((queue) => ({
    label: queue,
    colour: colourOf(queue),
    values: uses.map((use) => use.queues.find(([name]) => name === queue)?.[1] ?? 0),
  }));
  const rest = uses.map((use, i) => bands.reduce((left, band) => left - band.values[i], use.total));
  if (rest.some((value) => value > 1e-3)) bands.push({ label: "other queues", colour: colourOf(""), values: rest });
  return bands;
}

// What each queue uses now, without its descendants, in the form of a sample.
function presentUse(queues, resource) {
  const own = new Map(queues.map((queue) => [queue.name, queue.used[resource] ?? 0]));
  for (const { parent, used } of queues) if (parent) own.set(parent, own.get(parent) - (used[resource] ?? 0));
  return { total: queues[0].used[resource] ?? 0, queues: [...own].filter(([, used]) => used > 1e-3) };
}

// A round number that cuts `most` into five parts at most.
function stepFor(resource, most) {
  if (isBytes(resource)) return 2 ** Math.ceil(Math.log2(most / 5));
  const power = 10 ** Math.floor(Math.log10(most / 5));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each >= most / 5);
  return most >= 1 ? Math.max(step, 1) : step;
}

function drawAxes(pen, { x, y, width, first, last, most, resource }) {
  pen.textAlign = "right";
  for (let value = 0; value <= most; value += stepFor(resource, most)) {
    pen.fillStyle = themed("line");
    pen.fillRect(CHART.left, Math.round(y(value)), width, 1);
    pen.fillStyle = themed("faint");
    pen.fillText(amount(resource, value), CHART.left - 8, y(value) + 4);
  }
  for (const [part, align] of [[0, "left"], [0.5, "center"], [1, "right"]]) {
    const time = first + (last - first) * part;
    pen.textAlign = align;
    pen.fillText(clock(time), x(time), CHART.height - 4);
  }
}

function drawChart(state, { resource }) {
  const times = [...state.history.map((sample) => sample.at), state.at];
  const uses = state.history.map((sample) => sample.resources[resource] ?? { total: 0, queues: [] });
  uses.push(presentUse(state.queues, resource));
  const bands = bandsOf(uses);

  const canvas = byId("chart");
  const width = byId("chart-legend").clientWidth;
  const pen = surface(canvas, width, CHART.height);
  const [first, last] = [Math.min(times[0], state.at - 1000), state.at];
  const most = Math.max(state.capacity[resource] ?? 0, ...uses.map((use) => use.total)) || 1;
  const x = (time) => CHART.left + ((time - first) / (last - first)) * (width - CHART.left);
  const y = (value) => CHART.top + (1 - value / most) * (CHART.height - CHART.top - CHART.bottom);
  drawAxes(pen, { x, y, width, first, last, most, resource });

  let floor = times.map(() => 0);
  for (const band of bands) {
    const roof = floor.map((below, i) => below + band.values[i]);
    pen.beginPath();
    times.forEach((time, i) => pen.lineTo(x(time), y(roof[i])));
    for (let i = times.length - 1; i >= 0; --i) pen.lineTo(x(times[i]), y(floor[i]));
    pen.fillStyle = band.colour;
    pen.fill();
    floor = roof;
  }

  const capacity = state.capacity[resource];
  pen.fillStyle = themed("faint");
  if (capacity) for (let at = CHART.left; at < width; at += 8) pen.fillRect(at, Math.round(y(capacity)), 4, 1);

  byId("reading").textContent = capacity ? `the dashed line is today's capacity, ${amount(resource, capacity)}` : "";
  fill("chart-legend", ...bands.map((band) => swatch(band.colour, band.label)));
  addTip(canvas, (pointer) => {
    const i = times.findLastIndex((time) => x(time) <= pointer);
    if (i < 0) return null;
    const lines = bands.map((band) => `${band.label}: ${amount(resource, band.values[i])}`);
    return [clock(times[i]), ...lines.reverse()].join("\n");
  });
}
