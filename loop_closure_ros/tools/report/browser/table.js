// A table that sorts, filters and pages. Only one page of its rows is in the document.

const PAGE_ROWS = 12;
const MOST_NARROW_COLUMNS = 4;

// `columns` maps each heading to the function that gives its value for an item. The options are:
//   groupOf   an item's name in the filter
//   onPick    what a click on a row does
//   current   the item to mark, which is asked again at each choice
//   totals    a value for each column
function table(items, columns, { groupOf, onPick, current, totals } = {}) {
  const headings = Object.keys(columns);
  const filters = [["All", items], ...(groupOf ? grouped(items, groupOf) : [])];
  const state = { filter: 0, heading: null, sign: 1, shown: items, start: 0 };

  const body = html("tbody");
  const heads = headings.map((heading) =>
    html(
      "th",
      { scope: "col" },
      button(heading, () => sortBy(heading), { class: "plain" }),
    ),
  );
  const position = html("span", { class: "note" });
  const back = button("Previous", () => show(state.start - PAGE_ROWS));
  const forward = button("Next", () => show(state.start + PAGE_ROWS));
  const filter = menu(
    "Show",
    filters.map(([name, members]) => `${name} (${number(members.length)})`),
    (index) => {
      state.filter = index;
      arrange();
    },
  );

  function sortBy(heading) {
    state.sign = heading === state.heading ? -state.sign : 1;
    state.heading = heading;
    heads.forEach((head, k) => {
      const order = state.sign > 0 ? "ascending" : "descending";
      head.setAttribute("aria-sort", headings[k] === heading ? order : "none");
    });
    arrange();
  }

  function arrange() {
    state.shown = [...filters[state.filter][1]];
    const valueOf = columns[state.heading];
    if (valueOf) state.shown.sort((a, b) => compared(valueOf(a), valueOf(b), state.sign));
    show(0);
  }

  function show(index) {
    state.start = index - (index % PAGE_ROWS);
    const page = state.shown.slice(state.start, state.start + PAGE_ROWS);
    body.replaceChildren(...page.map(itemRow));
    position.textContent = `${number(state.start + 1)} to ${number(state.start + page.length)} of ${number(state.shown.length)}`;
    back.disabled = state.start === 0;
    forward.disabled = state.start + PAGE_ROWS >= state.shown.length;
  }

  function itemRow(item, k) {
    const row = tableRow(
      headings,
      Object.values(columns).map((valueOf) => valueOf(item)),
    );
    if (!onPick) return row;
    const index = state.start + k;
    row.onclick = () => pick(index, true);
    row.onkeydown = (event) => {
      const step = { ArrowUp: -1, ArrowDown: 1, Enter: 0, " ": 0 }[event.key];
      if (step === undefined) return;
      event.preventDefault();
      pick(clamp(index + step, 0, state.shown.length - 1), step === 0);
    };
    return filled(row, { tabindex: 0, "aria-current": item === current?.() });
  }

  function pick(index, reveal) {
    onPick(state.shown[index]);
    show(index);
    body.rows[index - state.start]?.focus({ preventScroll: reveal });
    if (reveal) revealInspector();
  }

  function follow() {
    const index = state.shown.indexOf(current());
    show(index < 0 ? state.start : index);
  }

  const foot = totals && html("tfoot", {}, tableRow(headings, totals));
  const style = headings.length > MOST_NARROW_COLUMNS ? "wide" : "";
  const element = html("div", { class: "table" });
  const paging = items.length > PAGE_ROWS ? [back, forward, position] : [];
  filled(element, {}, controls(filters.length > 2 && filter, ...paging));
  element.append(html("table", { class: style }, html("thead", {}, html("tr", {}, ...heads)), body, foot));
  show(0);
  return Object.assign(element, { follow });
}

// As `table`, but it turns to the page of each new choice.
function followingTable(...parts) {
  const element = table(...parts);
  onChoice.push(element.follow);
  return element;
}

function tableRow(headings, values) {
  const cell = (value, k) => {
    const isNumber = typeof value === "number";
    const text = isNumber ? number(value) : String(value ?? "");
    return html("td", { "data-label": headings[k], class: /^\S{0,16}$/.test(text) ? "" : "text" }, text || null);
  };
  return html("tr", {}, ...values.map(cell));
}

// Missing values come last in either order.
function compared(a, b, sign) {
  const missing = (value) => value === null || value === undefined;
  if (missing(a) || missing(b)) return missing(a) - missing(b);
  const numeric = typeof a === "number" && typeof b === "number";
  return sign * (numeric ? a - b : COLLATOR.compare(a, b));
}

const COLLATOR = new Intl.Collator("en", { numeric: true });
