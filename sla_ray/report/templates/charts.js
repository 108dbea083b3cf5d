// The three kinds of chart. Each takes the data that charts.py made, and gives a function that draws it.

const CLOSE_UP_FROM = 0.1; // Of the spend. The first gains often dwarf all the later ones.
const CROWD = 80; // New bests.
const HOVER_PIXELS = 30;
const LEGEND_ENTRIES = 10;

const scoreTitle = (name, sign) => `${name} (${sign > 0 ? "higher" : "lower"} is better)`;
const needsLog = ([low, high]) => low > 0 && high / low > 8;

function legend(holder, entries) {
  const box = html(holder, "div", { class: "legend" });
  for (const entry of entries) labelled(box, "span", entry);
  return [...box.children];
}

function progressChart(data) {
  const dots = rowsOf(data.dots), gains = dots.filter((dot) => dot.promoted);
  const notes = new Map(rowsOf(data.notes).map((note) => [note.trial, note]));
  const scores = dots.map((dot) => dot.score).sort((a, b) => a - b);
  const usual = scores.length ? [0.05, 0.95].map((share) => scores[Math.round(share * (scores.length - 1))]) : [];

  function scoreRange(steps, end, isCloseUp) {
    const from = isCloseUp ? steps.findLastIndex(([spent]) => spent <= CLOSE_UP_FROM * end) : 0;
    const [low, high] = extent(steps.slice(clamp(from, 0, Math.max(0, steps.length - 3))).map(([, score]) => score));
    const reach = high > low ? (isCloseUp ? 0 : high - low) : Infinity;
    return extent([low, high, ...usual.map((score) => clamp(score, low - reach, high + reach))]);
  }

  function describe(dot) {
    const note = notes.get(dot.trial);
    return [
      { text: `Trial ${dot.trial}: ${scoreText(dot.score)}${dot.promoted ? ", a new best" : ""}` },
      { text: note && `${note.direction}, lane ${note.lane}`, colour: note?.colour },
      { text: note?.summary },
      { text: `After ${data.axes.map((axis) => amountText(dot[axis], axis)).join(", ")}` },
    ];
  }

  return (holder, { axis, isCloseUp }) => {
    const end = data.end[axis], steps = [[0, data.seed], ...gains.map((gain) => [gain[axis], gain.score])];
    steps.push([end, steps.at(-1)[1]]);
    const range = scoreRange(steps, end, isCloseUp);
    const plot = newScorePlot(holder, { axis, end, range, isLog: needsLog(range), title: scoreTitle("Score", data.sign) });
    drawMarks(plot, rowsOf(data.marks), axis);
    const place = (dot) => ({ dot, x: plot.x(dot[axis]), y: clamp(plot.y(dot.score), plot.top, plot.bottom) });
    const placed = dots.map(place).filter(({ dot, y }) => !dot.promoted || y === plot.y(dot.score));
    const colourOf = (dot) => colourClass(notes.get(dot.trial)?.colour);
    drawDots(plot, placed.filter(({ dot }) => !dot.promoted), dots.length > 600 ? 2 : 3, colourOf);
    const layer = plot.layer();
    svg(layer, "polyline", { class: "line", points: stairs(steps.map(([x, y]) => [plot.x(x), plot.y(y)])) });
    drawDots(plot, placed.filter(({ dot }) => dot.promoted), 4.5, (dot) => `new-best ${colourOf(dot)}`);
    if (gains.length > CROWD) plot.root.append(layer); // Or they would hide the line.
    onHover(plot, (x, y) => {
      const near = nearest(placed, x, y);
      return near && { lines: describe(near.dot), outline: `M${near.x - 7},${near.y}a7,7 0 1 0 14,0a7,7 0 1 0 -14,0` };
    });
  };
}

function drawMarks(plot, marks, axis) {
  let free = 0;
  for (const mark of marks) {
    const x = plot.x(mark[axis]);
    svg(plot.root, "line", { class: "mark", x1: x, x2: x, y1: plot.top, y2: plot.bottom });
    if (x < free || x > plot.right - 40) continue;
    svg(plot.root, "text", { class: "tag", x: x + 4, y: plot.top + 10 }, mark.name);
    free = x + 56;
  }
}

// Of dots that would cover each other, the last is drawn.
function drawDots(plot, placed, r, classOf) {
  const visible = new Map(placed.map((at) => [Math.round(at.x / r) * 1e4 + Math.round(at.y / r), at]));
  for (const { dot, x, y } of visible.values()) svg(plot.root, "circle", { class: `dot ${classOf(dot)}`, cx: x, cy: y, r });
}

function nearest(placed, x, y) {
  let found = null, least = HOVER_PIXELS ** 2;
  for (const at of placed) {
    const distance = (at.x - x) ** 2 + (at.y - y) ** 2 - (at.dot.promoted ? 16 : 0);
    if (distance <= least) [found, least] = [at, distance];
  }
  return found;
}

function lanesChart(data) {
  const bars = rowsOf(data.bars).sort((a, b) => a.lane - b.lane || a.started - b.started);
  const lanes = [...new Set(bars.map((bar) => bar.lane))];
  const hasTags = lanes.length <= 16, pitch = hasTags ? 34 : clamp(560 / lanes.length, 4, 20);
  const thickness = hasTags ? 16 : pitch * 0.75;
  const diamond = Math.min(bars.filter((bar) => bar.promoted).length > CROWD ? 3 : 5, thickness / 2 + 1);

  function describe(bar) {
    const took = amountText(bar.seconds - bar.started, "seconds"), isAdvisor = bar.lane < 0;
    const result = bar.score == null ? bar.status : scoreText(bar.score), name = isAdvisor ? "Advisor call" : "Trial";
    const heading = bar.calls > 1
      ? `${bar.calls} ${isAdvisor ? "Advisor calls" : `trials, new bests: ${bar.promoted}`}`
      : `${name} ${bar.trial}: ${result}${bar.promoted ? ", a new best" : ""}`;
    return [
      { text: heading },
      { text: !isAdvisor && `${bar.direction}, lane ${bar.lane}`, colour: bar.colour },
      { text: bar.calls === 1 && bar.summary },
      { text: `Began after ${amountText(bar.started, "seconds")}; ran ${took}` },
    ];
  }

  return (holder) => {
    const plot = newPlot(holder, { height: lanes.length * pitch + 54, left: 58, axis: "seconds", end: data.end });
    const rows = lanes.map((lane, index) => {
      const y = (index + 1) * pitch - thickness + 2;
      const boxes = bars.filter((bar) => bar.lane === lane).map((bar) => {
        const x = plot.x(bar.started), span = plot.x(bar.seconds) - x;
        return { bar, x, width: Math.max(1, span > 4 ? span - 1 : span) };
      });
      const name = index % Math.ceil(13 / pitch) ? "" : lane < 0 ? "Advisor" : `Lane ${lane}`;
      svg(plot.root, "text", { x: plot.left - 8, y: y + thickness / 2 + 4, "text-anchor": "end" }, name);
      drawBars(plot, boxes, y, thickness, diamond);
      if (hasTags) drawTags(plot, boxes, y - 4);
      return { y, boxes };
    });
    const directions = new Map(bars.filter((bar) => bar.direction).map((bar) => [bar.direction, bar.colour]));
    if (directions.size <= LEGEND_ENTRIES) legend(holder, [...directions].map(([text, colour]) => ({ text, colour })));
    onHover(plot, (x, y) => {
      const row = rows[Math.floor((y - 4) / pitch)];
      const box = row?.boxes.findLast((box) => box.x - 1 <= x && x <= box.x + box.width + 3);
      return box && { lines: describe(box.bar), outline: `M${box.x},${row.y}h${box.width}v${thickness}h${-box.width}z` };
    });
  };
}

function drawBars(plot, boxes, y, height, r) {
  for (const { bar, x, width } of boxes) {
    const isPale = bar.calls === 1 && bar.status !== "valid";
    const attributes = { class: `bar ${colourClass(bar.colour)} ${isPale ? "pale" : ""}`, x, y, width, height };
    svg(plot.root, "rect", width > 4 ? { ...attributes, rx: 2 } : { ...attributes, "shape-rendering": "crispEdges" });
  }
  for (const { x, width } of boxes.filter(({ bar }) => bar.promoted)) {
    const d = `M${x + width / 2 - r},${y + height / 2}l${r},${-r}l${r},${r}l${-r},${r}z`;
    svg(plot.root, "path", { class: "diamond", d });
  }
}

// A direction's name, above each stretch of it that has the room.
function drawTags(plot, boxes, y) {
  const starts = boxes.filter((box, i) => box.bar.direction !== boxes[i - 1]?.bar.direction);
  starts.forEach(({ bar, x }, i) => {
    const room = Math.floor(((starts[i + 1]?.x ?? plot.right) - x - 6) / 6), name = bar.direction;
    if (room >= Math.min(name.length, 7)) {
      svg(plot.root, "text", { class: "tag", x, y }, name.length > room ? `${name.slice(0, room - 1)}…` : name);
    }
  });
}

function curvesChart(data) {
  return (holder, { axis, isCloseUp }) => {
    const series = data.series.map(({ name, colour, on }) => ({ name, colour, points: rowsOf(on[axis]) }));
    const end = Math.max(...series.map(({ points }) => points.at(-1).spent));
    const inView = series.flatMap(({ points }) =>
      points.slice(isCloseUp ? points.findLastIndex((point) => point.spent <= CLOSE_UP_FROM * end) : 0));
    const range = extent(inView.flatMap((point) => (isCloseUp ? [point.mean] : [point.low, point.high])));
    const plot = newScorePlot(holder, { axis, end, range, isLog: needsLog(range), title: scoreTitle(data.label, data.sign) });
    const edge = (points, key) => stairs(points.map((point) => [plot.x(point.spent), plot.y(point[key])]));
    const layers = series.map(({ points, colour }) => {
      const layer = plot.layer({ class: colourClass(colour) }), dashes = colour < COLOURS ? "none" : "6 3";
      svg(layer, "polygon", { class: "band", points: [...edge(points, "high"), ...edge(points, "low").reverse()] });
      svg(layer, "polyline", { class: "line", points: edge(points, "mean"), "stroke-dasharray": dashes });
      return layer;
    });
    legend(holder, series.map(({ name, colour }) => ({ text: name, colour }))).forEach((entry, chosen) => {
      entry.onpointerenter = () => layers.forEach((layer, index) => layer.classList.toggle("dimmed", index !== chosen));
      entry.onpointerleave = () => layers.forEach((layer) => layer.classList.remove("dimmed"));
    });
    onHover(plot, (x) => {
      const exact = clamp(plot.spendAt(x), 0, end), spent = axis === "trials" ? Math.round(exact) : exact;
      const lines = [{ text: `After ${amountText(spent, axis)}` }, ...standings(series, spent, data.sign)];
      return { lines, outline: `M${plot.x(spent)},${plot.top}V${plot.bottom}` };
    });
  };
}

function standings(series, spent, sign) {
  return series
    .map(({ name, colour, points }) => ({ name, colour, ended: spent > points.at(-1).spent, ...points.findLast((p) => p.spent <= spent) }))
    .sort((a, b) => sign * (b.mean - a.mean))
    .map(({ name, colour, ended, mean, low, high }) => {
      const spread = low < high ? ` (${scoreText(low)} to ${scoreText(high)})` : "";
      return { colour, text: `${name}: ${scoreText(mean)}${spread}${ended ? ", ended" : ""}` };
    });
}

function mount(figure) {
  const data = JSON.parse(figure.querySelector("script").textContent);
  const draw = { progress: progressChart, lanes: lanesChart, curves: curvesChart }[data.kind](data);
  const view = { axis: data.axis, isCloseUp: false }, controls = data.axes && html(figure, "div", { class: "controls" });
  const holder = html(figure, "div");
  function redraw(changes = {}) {
    holder.replaceChildren();
    draw(holder, Object.assign(view, changes, { width: holder.clientWidth }));
  }
  if (controls) {
    choice(controls, Object.fromEntries(data.axes.map((axis) => [axis, AXIS_NAMES[axis]])), data.axis, (axis) => redraw({ axis }));
    choice(controls, { all: "Full range", close: "Close up" }, "all", (range) => redraw({ isCloseUp: range === "close" }));
  }
  redraw();
  new ResizeObserver(() => holder.clientWidth !== view.width && requestAnimationFrame(() => redraw())).observe(holder);
}

document.querySelectorAll(".chart").forEach(mount);
