"use strict";
// Text from the run only ever becomes text nodes, never markup.
const data = JSON.parse(document.getElementById("data").textContent);
const PAGE_ROWS = 10;
const PLAN = { width: 530, height: 400, margin: 24 };

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const keyOf = (pair) => `${pair.query}:${pair.match}`;
const note = (text) => html("p", { class: "note" }, text);
const html = (tag, ...rest) => filled(document.createElement(tag), ...rest);
const svg = (tag, ...rest) => filled(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);

function filled(element, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function table(headings, rows) {
  const line = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell ?? "")));
  const body = html("tbody", {}, ...rows.map((cells) => line("td", cells)));
  return html("div", { class: "scroll" }, html("table", {}, html("thead", {}, line("th", headings)), body));
}

// The leaves of nested objects, as [dotted name, value].
function leaves(tree, prefix = "") {
  return Object.entries(tree ?? {}).flatMap(([name, value]) =>
    value && typeof value === "object" ? leaves(value, `${prefix}${name}.`) : [[prefix + name, value]],
  );
}

function imagePair(pair) {
  const inliers = data.inliers[keyOf(pair)];
  if (!inliers) return note("No picture of this pair: to stay small, the page holds only a sample.");
  const lines = inliers.map(([x, y, u, v]) => `M${x} ${y}L${u + 1000} ${v}`).join("");
  const dots = inliers.map(([x, y, u, v]) => `M${x} ${y}h0M${u + 1000} ${v}h0`).join("");
  const overlay = svg("svg", { viewBox: "0 0 2000 1000", preserveAspectRatio: "none" });
  overlay.append(svg("path", { class: "lines", d: lines }), svg("path", { class: "dots", d: dots }));
  const images = [pair.match, pair.query].map((id) => html("img", { src: data.thumbnails[id], alt: `Keyframe ${id}` }));
  const caption = `Frame ${pair.frames[1]} and frame ${pair.frames[0]}, with matches that fit the geometry of two views.`;
  return html("figure", {}, html("div", { class: "pair" }, ...images, overlay), html("figcaption", {}, caption));
}

// A paged table of keyframe pairs under a picture of the chosen one. Returns the function that chooses.
function pairBrowser(section, pairs, columns, groupOf, onChoose = () => {}) {
  const sizes = new Map();
  for (const pair of pairs) sizes.set(groupOf(pair), (sizes.get(groupOf(pair)) ?? 0) + 1);
  const groups = [...sizes].sort((a, b) => b[1] - a[1]);
  const pictured = pairs.filter((pair) => data.inliers[keyOf(pair)]);
  const filters = [["all", pairs], ...groups.map(([name]) => [name, pairs.filter((pair) => groupOf(pair) === name)])];
  if (pictured.length && pictured.length < pairs.length) filters.push(["with a picture", pictured]);
  const options = filters.map(([name, members]) => html("option", {}, `${name} (${count(members.length)})`));
  const filter = html("select", { "aria-label": "Show" }, ...options);
  const [picture, rows, position] = [html("div"), html("div"), html("span", { class: "note" })];
  const [back, forward] = ["Previous", "Next"].map((name) => html("button", {}, `${name} page`));
  section.append(picture, html("nav", {}, filter, back, forward, position), rows);

  let start = 0;
  const shown = () => filters[filter.selectedIndex][1];
  function choose(pair, focus = false) {
    if (!shown().includes(pair)) filter.selectedIndex = 0;
    const index = shown().indexOf(pair);
    start = index - (index % PAGE_ROWS);
    const page = shown().slice(start, start + PAGE_ROWS);
    const cells = (row) => [...row.frames, ...Object.values(columns).map((name) => row[name])];
    rows.replaceChildren(table(["Query frame", "Match frame", ...Object.keys(columns)], page.map(cells)));
    rows.querySelectorAll("tbody tr").forEach((row, k) => {
      row.tabIndex = 0;
      row.classList.toggle("chosen", page[k] === pair);
      if (focus && page[k] === pair) row.focus({ preventScroll: true });
      row.onclick = () => choose(page[k], true);
      row.onkeydown = (event) => {
        const next = shown()[start + k + { ArrowUp: -1, Enter: 0, ArrowDown: 1 }[event.key]];
        if (!next) return;
        event.preventDefault();
        choose(next, true);
      };
    });
    position.textContent = `${count(start + 1)} to ${count(start + page.length)}. Click a row, or use the arrow keys.`;
    back.disabled = start === 0;
    forward.disabled = start + PAGE_ROWS >= shown().length;
    picture.replaceChildren(imagePair(pair));
    onChoose(pair);
  }
  filter.onchange = () => choose(shown()[0]);
  back.onclick = () => choose(shown()[start - PAGE_ROWS]);
  forward.onclick = () => choose(shown()[start + PAGE_ROWS]);
  choose(pictured[0] ?? pairs[0]);
  return choose;
}

// The middle of some routes, and the pixels per metre at which they fit a plan.
function framing(routes) {
  const [[left, right], [bottom, top]] = [1, 2].map((axis) =>
    routes.flat().reduce(([low, high], p) => [Math.min(low, p[axis]), Math.max(high, p[axis])], [Infinity, -Infinity]),
  );
  const fit = (side, extent) => (side - 2 * PLAN.margin) / Math.max(extent, 0.1);
  const scale = Math.min(fit(PLAN.width, right - left), fit(PLAN.height, top - bottom));
  return { x: (left + right) / 2, y: (bottom + top) / 2, scale };
}

// Draws routes and their loops. Returns the function that marks a loop.
function drawPlan(figure, routes, scale, onClick) {
  const middle = framing(routes);
  const place = (x, y) => [PLAN.width / 2 + (x - middle.x) * scale, PLAN.height / 2 - (y - middle.y) * scale];
  const spots = new Map(routes.flat().map(([id, x, y]) => [id, place(x, y)]));
  const trace = (ids) => `M${ids.map((id) => spots.get(id).map((value) => value.toFixed(1))).join("L")}`;
  const loops = data.loops.filter((loop) => spots.has(loop.query) && spots.has(loop.match));
  const edges = (wanted) => loops.filter(wanted).map((loop) => trace([loop.query, loop.match])).join("");
  const metres = Number((80 / scale).toPrecision(1));
  const mark = svg("circle", { class: "mark" });
  const plan = svg(
    "svg",
    { class: "plan", viewBox: `0 0 ${PLAN.width} ${PLAN.height}`, role: "img", "aria-label": figure.textContent },
    svg("path", { class: "edges", d: edges((loop) => !loop.retracted) }),
    svg("path", { class: "retracted", d: edges((loop) => loop.retracted) }),
    svg("path", { class: "route", d: routes.map((route) => trace(route.map(([id]) => id))).join("") }),
    svg("path", { class: "scale", d: `M10 ${PLAN.height - 10}h${metres * scale}` }),
    svg("text", { x: 18 + metres * scale, y: PLAN.height - 6 }, `${metres} m`),
    mark,
  );
  plan.onclick = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(plan.getScreenCTM().inverse());
    const away = (loop) => Math.hypot(spots.get(loop.query)[0] - x, spots.get(loop.query)[1] - y);
    if (loops.length) onClick(loops.reduce((best, loop) => (away(loop) < away(best) ? loop : best)));
  };
  figure.append(plan);
  return (loop) => {
    const [cx, cy] = spots.get(loop.query) ?? [-99, -99];
    filled(mark, { cx, cy, r: 7 });
  };
}

function showTrajectoryAndLoops() {
  const { axes, before, after } = data.plan;
  const scale = Math.min(...[before, after].filter((routes) => routes.length).map((routes) => framing(routes).scale));
  const marks = [];
  let choose;
  for (const [name, routes] of Object.entries({ before, after })) {
    if (routes.length) marks.push(drawPlan(byId(name), routes, scale, (loop) => choose(loop)));
    else byId(name).append(html("p", {}, before.length ? "The pose graph is off." : "This run has no odometry."));
  }
  if (marks.length) {
    byId("legend").textContent =
      `${axes[0]} points right and ${axes[1]} up. Loops are orange, retracted ones dashed red. Click to see the nearest.`;
  }
  if (!data.loops.length) return byId("loops").append(html("p", {}, "None. The counts below show where candidates were lost."));
  const columns = { Kind: "kind", Inliers: "inliers", Score: "score", Metres: "metres", Degrees: "degrees" };
  if (data.loops.some((loop) => loop.retracted)) columns["Retracted because"] = "retracted";
  const groupOf = (loop) => (loop.retracted ? "retracted" : loop.kind);
  choose = pairBrowser(byId("loops"), data.loops, columns, groupOf, (loop) => marks.forEach((mark) => mark(loop)));
}

function showRejected() {
  if (!data.rejected.length) return byId("rejected").append(html("p", {}, "None."));
  byId("rejected").append(note("Places that looked alike but did not become loops, the most similar first."));
  pairBrowser(byId("rejected"), data.rejected, { Similarity: "similarity", Reason: "reason" }, (pair) => pair.reason);
}

function showSimilarity() {
  if (!data.similarity) return byId("similarity").append(html("p", {}, "Nothing was searched."));
  const { image, rows, columns, top } = data.similarity;
  const caption =
    `Down: ${count(rows)} searches. Across: ${count(columns)} stored keyframes. Black is 0 or not searched, ` +
    `and pale yellow is ${top.toPrecision(2)}, on a square-root scale. A route driven twice shows as a slanted line.`;
  byId("similarity").append(html("img", { class: "matrix", src: image, alt: "Similarity matrix" }), note(caption));
}

function showSummary() {
  const { summary, title } = data;
  document.title = `${title}: loop closure report`;
  byId("title").textContent = title;
  const figures = {
    Frames: summary.frames,
    Keyframes: summary.keyframes,
    Loops: data.loops.length,
    Metric: data.loops.filter((loop) => loop.kind === "metric").length,
    Retracted: data.loops.filter((loop) => loop.retracted).length,
    "CPU ms per keyframe": Number((summary.cpu_ms_per_keyframe ?? 0).toFixed(1)),
  };
  for (const [name, value] of Object.entries(figures)) {
    byId("figures").append(html("div", {}, html("dt", {}, name), html("dd", {}, count(value))));
  }
  const times = leaves(summary.cpu_seconds);
  const recurs = (name) => name !== "start-up";
  const longest = Math.max(...times.filter(([name]) => recurs(name)).map(([, seconds]) => seconds));
  const share = (seconds) => [
    ((1000 * seconds) / (summary.keyframes || 1)).toFixed(1),
    html("div", { class: "bar", style: `width: ${(100 * seconds) / longest}%` }),
  ];
  const timeRow = ([name, seconds]) => [name, seconds.toFixed(2), ...(recurs(name) ? share(seconds) : ["", ""])];
  byId("time").append(table(["Stage", "Seconds", "ms per keyframe", ""], times.map(timeRow)));
  byId("counts").append(table(["What", "Count"], leaves(summary.counts)));
  byId("parameters").append(table(["Name", "Value"], leaves(summary.parameters)));
}

showSummary();
showTrajectoryAndLoops();
showRejected();
showSimilarity();
