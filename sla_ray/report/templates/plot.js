// Scales, axes and tooltips for SVG charts. Text reaches the page only as text nodes, never as markup.

const AXIS_NAMES = { tokens: "Tokens", usd: "Dollars", seconds: "Time", trials: "Trials" };
const TIME_UNITS = [[3600, "hours"], [60, "minutes"], [1, "seconds"]];
const COLOURS = 10;

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 12 }).format;
const eightDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 8 }).format;
const isExtreme = (value) => value !== 0 && (Math.abs(value) < 1e-5 || Math.abs(value) >= 1e10);
const scoreText = (value, plain = eightDigits) => (isExtreme(value) ? Number(value.toPrecision(8)).toExponential() : plain(value));
const timeUnit = (seconds) => TIME_UNITS.find(([size]) => seconds >= 2 * size) ?? TIME_UNITS.at(-1);
const colourClass = (number) => (number == null ? "" : `c${number % COLOURS}`);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const extent = (values) => values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);

function amountText(value, axis) {
  if (axis === "usd") return `$${value < 1000 ? value.toFixed(value < 0.1 ? 4 : 2) : compact(value)}`;
  if (axis !== "seconds") return `${axis === "trials" ? precise(value) : compact(value)} ${axis}`;
  const [size, name] = timeUnit(value);
  return `${compact(value / size)} ${name}`;
}

function rowsOf(columns) {
  const names = Object.keys(columns);
  return columns[names[0]].map((_, index) => {
    const row = {};
    for (const name of names) row[name] = columns[name][index];
    return row;
  });
}

function fill(element, parent, attributes, text) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}
const html = (parent, tag, attributes = {}, text = "") => fill(document.createElement(tag), parent, attributes, text);
const svg = (parent, tag, attributes = {}, text = "") =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), parent, attributes, text);

function labelled(parent, tag, { text, colour }) {
  const element = html(parent, tag);
  if (colour != null) html(element, "i", { class: `swatch ${colourClass(colour)}` });
  element.append(text);
}

function roundTicks(low, high, wanted, smallestStep = 0) {
  const rough = (high - low) / wanted, power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(smallestStep, power * [1, 2, 5, 10].find((factor) => factor * power * 1.3 >= rough));
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step + 0);
}

function logTicks(low, high, wanted) {
  const decades = Math.log10(high / low), first = Math.floor(Math.log10(low));
  if (decades < 0.7) return roundTicks(low, high, wanted);
  const factors = decades < 3 ? [1, 2, 5] : [1], stride = Math.ceil(decades / 8);
  const powers = Array.from({ length: Math.ceil(decades / stride) + 2 }, (_, i) => 10 ** (first + i * stride));
  return powers.flatMap((power) => factors.map((factor) => factor * power)).filter((v) => low <= v && v <= high);
}

// Scores between `low` and `high`, with a margin, onto the pixels from `bottom` up to `top`.
function scoreScale([low, high], isLog, bottom, top) {
  const [warp, unwarp] = isLog ? [Math.log, Math.exp] : [Number, Number];
  const span = warp(high) - warp(low), size = Math.abs(warp(high));
  const margin = span > size * 1e-11 ? span * 0.06 : size * 0.05 || 1;
  const from = warp(low) - margin, to = warp(high) + margin;
  const scale = (value) => bottom + (top - bottom) * (isLog && value <= 0 ? -1 : (warp(value) - from) / (to - from));
  scale.ticks = (isLog ? logTicks : roundTicks)(unwarp(from), unwarp(to), 6);
  return scale;
}

// Evenly spaced ticks get the same number of decimals.
function tickLabels(ticks, isLog) {
  const decimals = Math.min(20, Math.max(...ticks.map((tick) => precise(tick).split(".")[1]?.length ?? 0)));
  const even = new Intl.NumberFormat("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals }).format;
  return ticks.map((tick) => scoreText(tick, isLog ? precise : even));
}

// An empty plot with its axis of spend. `plot.x` maps spend to pixels.
function newPlot(holder, { height, left, axis, end }) {
  const width = holder.clientWidth, right = width - 16, top = 24, bottom = height - 42, limit = end || 1;
  const root = svg(holder, "svg", { width, height, role: "img" });
  const x = (value) => left + ((right - left) * value) / limit;
  const [size, unit] = axis === "seconds" ? timeUnit(limit) : [1, ""];
  const isWhole = axis === "trials" || axis === "tokens";
  for (const tick of roundTicks(0, limit / size, Math.max(2, (right - left) / 110), isWhole ? 1 : 0)) {
    const at = x(tick * size), text = (axis === "usd" ? "$" : "") + compact(tick);
    svg(root, "line", { class: "axis", x1: at, x2: at, y1: bottom, y2: bottom + 4 });
    svg(root, "text", { x: at, y: bottom + 18, "text-anchor": "middle" }, text);
  }
  svg(root, "line", { class: "axis", x1: left, x2: right, y1: bottom, y2: bottom });
  const title = unit ? `Running time (${unit})` : AXIS_NAMES[axis];
  svg(root, "text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, title);
  return { root, x, left, right, top, bottom, spendAt: (pixel) => ((pixel - left) / (right - left)) * limit };
}

// A plot of scores against spend. `plot.y` maps scores to pixels. A layer cuts off what is drawn beyond the scale.
function newScorePlot(holder, { axis, end, range, isLog, title }) {
  const height = holder.clientWidth < 560 ? 290 : 360;
  const labels = tickLabels(scoreScale(range, isLog, 1, 0).ticks, isLog);
  const plot = newPlot(holder, { height, axis, end, left: 14 + 7.2 * Math.max(...labels.map((text) => text.length)) });
  const y = scoreScale(range, isLog, plot.bottom, plot.top);
  y.ticks.forEach((tick, index) => {
    svg(plot.root, "line", { class: "grid", x1: plot.left, x2: plot.right, y1: y(tick), y2: y(tick) });
    svg(plot.root, "text", { x: plot.left - 8, y: y(tick) + 4, "text-anchor": "end" }, labels[index]);
  });
  svg(plot.root, "text", { x: 0, y: 12 }, title + (isLog ? ", log scale" : ""));
  const box = { y: plot.top, width: holder.clientWidth, height: plot.bottom - plot.top };
  const layer = (attributes) => svg(plot.root, "svg", { ...box, viewBox: [0, ...Object.values(box)], ...attributes });
  return { ...plot, layer, y: (value) => clamp(y(value), -height, 2 * height) };
}

// The corners of a staircase through [x, y] pixels. Steps that share half a pixel are drawn as one.
function stairs(points) {
  const slot = (index) => Math.round(2 * points[index][0]);
  const kept = points.filter((_, i) => i === 0 || i === points.length - 1 || slot(i) !== slot(i + 1));
  return kept.flatMap(([x, y], i) => (i ? [[x, kept[i - 1][1]], [x, y]] : [[x, y]]));
}

// `describe(x, y)` gives the tooltip's lines and the cursor's outline for a place in the plot, or nothing.
function onHover(plot, describe) {
  const tooltip = document.getElementById("tooltip"), cursor = svg(plot.root, "path", { class: "cursor" });
  function show(event, found) {
    tooltip.hidden = !found;
    cursor.setAttribute("d", found?.outline ?? "");
    if (!found) return;
    tooltip.replaceChildren();
    for (const line of found.lines.filter((line) => line.text)) labelled(tooltip, "div", line);
    const { clientWidth, clientHeight } = document.documentElement, { offsetWidth, offsetHeight } = tooltip;
    const beside = (at, size, room) => Math.max(4, at + 16 + size < room ? at + 16 : at - 16 - size);
    tooltip.style.left = `${beside(event.clientX, offsetWidth, clientWidth)}px`;
    tooltip.style.top = `${beside(event.clientY, offsetHeight, clientHeight)}px`;
  }
  plot.root.onpointermove = plot.root.onpointerdown = (event) => {
    const box = plot.root.getBoundingClientRect();
    show(event, describe(event.clientX - box.left, event.clientY - box.top));
  };
  plot.root.onpointerleave = (event) => show(event, null);
}

// A row of buttons, one of which is pressed. `options` maps values to their names.
function choice(parent, options, chosen, onChoose) {
  const group = html(parent, "div", { class: "choice", role: "group" });
  for (const [value, name] of Object.entries(options)) {
    const button = html(group, "button", { type: "button", "aria-pressed": value === chosen }, name);
    button.onclick = () => {
      for (const other of group.children) other.setAttribute("aria-pressed", other === button);
      onChoose(value);
    };
  }
}
