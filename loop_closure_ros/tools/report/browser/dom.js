// Making elements. Text from the data only ever becomes text nodes, never markup.

const byId = (id) => document.getElementById(id);
const html = (tag, ...rest) => filled(document.createElement(tag), ...rest);
const svg = (tag, ...rest) => filled(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);
const note = (...children) => html("p", { class: "note" }, ...children);
const controls = (...children) => html("div", { class: "controls" }, ...children);
const number = (value) =>
  value.toLocaleString("en", {
    maximumSignificantDigits: 3,
    roundingPriority: "morePrecision",
    maximumFractionDigits: 0,
  });
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// Children that are null or false are left out.
function filled(element, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return element;
}

function button(content, onclick, attributes = {}) {
  return Object.assign(html("button", attributes, content), { onclick });
}

function checkbox(checked, onChange, ...label) {
  const box = Object.assign(html("input", { type: "checkbox" }), { checked });
  box.onchange = () => onChange(box.checked);
  return html("label", {}, box, ...label);
}

function menu(label, names, onChange) {
  const select = html("select", { "aria-label": label }, ...names.map((name) => html("option", {}, name)));
  select.onchange = () => onChange(select.selectedIndex);
  return select;
}

// Text in which no line breaks within a command-line option.
function withOptions(text) {
  return text.split(/(?<= )(-[\w-]+)/).map((part, k) => (k % 2 ? html("span", { class: "option" }, part) : part));
}

// One SVG path through each list of points. A list of one point makes a dot.
function path(style, lines) {
  const traced = (points) => `M${points.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}h0`;
  return svg("path", { class: style, d: lines.map(traced).join("") });
}

const dots = (style, points) =>
  path(
    `${style} dots`,
    points.map((point) => [point]),
  );

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
