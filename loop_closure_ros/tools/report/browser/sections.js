// The summary, the legend and the tables below the plots.

function showNotes() {
  document.title = `${data.title}: loop closure report`;
  byId("title").textContent = data.title;
  for (const { text, warning, keyframe } of data.notes) {
    const show = () => {
      chooseKeyframe(keyframes[keyframe]);
      revealInspector();
    };
    const link = keyframe !== null && button("Show", show, { class: "link" });
    byId("notes").append(html("li", { class: warning ? "warning" : "" }, ...withOptions(text), " ", link));
  }
}

// Each entry hides and shows what it names.
function showLegend(charts) {
  const steps = grouped(keyframes, stepStyle);
  const edges = grouped(loops, loopStyle);
  const entries = [
    ["before", "odometry alone", keyframes.some((each) => each.before && each.after)],
    ["earlier", "keyframes of earlier runs", steps.get("earlier")?.length],
    ...Object.keys(data.steps).map((kind) => [kind, `${kind} steps`, steps.get(kind)?.length]),
    ["loop", "loops", edges.get("loop")?.length],
    ["retracted", "retracted loops", edges.get("retracted")?.length],
    ["refused", "keyframes with inliers but no loop", refusedKeyframes.length],
  ];
  for (const [style, name, count] of entries.filter(([, , count]) => count)) {
    const toggle = (visible) => {
      hiddenStyles[visible ? "delete" : "add"](style);
      for (const chart of charts) chart.draw();
    };
    const sample = svg(
      "svg",
      {},
      path(style, [
        style === "refused"
          ? [
              [11, 1],
              [11, 9],
            ]
          : [
              [2, 5],
              [20, 5],
            ],
      ]),
    );
    byId("legend").append(checkbox(true, toggle, sample, count === true ? name : `${name} (${number(count)})`));
  }
}

function addSection(id, title, ...children) {
  byId("sections").append(html("section", { id }, html("h2", {}, title), ...children));
}

function addFolded(id, title, ...children) {
  byId("sections").append(html("details", { id }, html("summary", {}, html("h2", {}, title)), ...children));
}

const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);

// Without the columns that no item has a value for.
function filledColumns(items, columns) {
  return Object.fromEntries(
    Object.entries(columns).filter(([, valueOf]) => items.some((item) => valueOf(item) !== null)),
  );
}

function pairColumns() {
  const labels = (pair) => [...new Set([pair.query.session.label, pair.match.session.label])].join(" → ");
  return {
    "Query frame": (pair) => pair.query.frame,
    "Match frame": (pair) => pair.match.frame,
    Sessions: (pair) => (sessions.length > 1 ? labels(pair) : null),
  };
}

function showSessions() {
  if (sessions.length < 2 && !data.map) return;
  const standing = grouped(
    loops.filter((loop) => !isRetracted(loop)),
    (loop) => loop.query.session,
  );
  const count = (session) => standing.get(session)?.length ?? 0;
  const date = (text) => text.slice(0, 19).replace("T", " ");
  const columns = filledColumns(sessions, {
    Robot: (session) => session.robot || null,
    Session: (session) => session.number,
    "From (UTC)": (session) => date(session.first_date),
    "To (UTC)": (session) => date(session.last_date),
    "Coordinate frame": ({ part }) => (part === null ? "none" : part ? "not joined" : "map"),
    Keyframes: (session) => session.keyframes.length,
    "Standing loops": (session) => (session.earlier ? null : count(session)),
  });
  const sums = { Session: "Total", Keyframes: keyframes.length, "Standing loops": sum(sessions, count) };
  const options = {
    onPick: (session) => chooseKeyframe(session.keyframes[0]),
    current: () => chosen.keyframe?.session,
    totals: Object.keys(columns).map((heading) => sums[heading]),
  };
  addSection("sessions", "Sessions", followingTable(sessions, columns, options));
}

function showPlaces() {
  if (!places.length) return;
  const coordinates = data.axes.map((axis, k) => [`${axis} (${data.unit})`, (place) => place.position?.[k]]);
  const columns = {
    Name: (place) => place.name,
    ...Object.fromEntries(coordinates),
    Keyframe: (place) => place.keyframe.id,
  };
  addSection("places", "Named places", table(places, columns, { onPick: (place) => chooseKeyframe(place.keyframe) }));
}

function showLoops() {
  if (!loops.length) return;
  const columns = filledColumns(loops, {
    ...pairColumns(),
    Kind: (loop) => (isRetracted(loop) ? `${loop.kind}, retracted` : loop.kind),
    Inliers: (loop) => loop.inliers,
    Score: (loop) => loop.score,
    [`Correction (${data.unit})`]: (loop) => loop.correction[0],
    "Correction (°)": (loop) => loop.correction[1],
    [`Residual (${data.unit})`]: (loop) => loop.residual[0],
    "Residual (°)": (loop) => loop.residual[1],
  });
  const predicted = data.run ? "the one that the graph predicted before it" : "the odometry's, within one session";
  const text =
    `The correction is the loop's pose against ${predicted}. The residual is its pose against the optimised graph: ` +
    "sort by it to find the loops that fit worst.";
  const options = {
    groupOf: (loop) => (isRetracted(loop) ? "retracted" : loop.kind),
    onPick: choosePair,
    current: () => chosen.pair,
  };
  const hasPoses = loops.some((loop) => loop.kind !== "place");
  addSection(
    "loops",
    `Loops (${number(loops.length)})`,
    hasPoses && note(text),
    followingTable(loops, columns, options),
  );
}

function showOutcomes() {
  if (!candidates.length) return;
  const groups = grouped(candidates, (candidate) => candidate.outcome);
  const published = (outcome) => groups.get(outcome).filter((candidate) => candidate.loop).length;
  const columns = {
    Outcome: ({ name }) => name,
    "Counted as": ({ code }) => (["passed", "untested"].includes(code) ? null : code),
    Candidates: (outcome) => groups.get(outcome).length,
    "Became loops": published,
    "Did not": (outcome) => groups.get(outcome).length - published(outcome),
  };
  const totals = ["Total", null, candidates.length, sum(data.outcomes, published), failures.length];
  const text =
    "As each was judged at its own keyframe. A rejected one still becomes a loop if a later keyframe confirms it.";
  addSection("outcomes", "What became of the candidates", note(text), table(data.outcomes, columns, { totals }));
}

function showFailures() {
  if (!failures.length) return;
  const columns = filledColumns(failures, {
    ...pairColumns(),
    Similarity: (pair) => pair.similarity,
    Reason: resultOf,
    Test: ({ test }) => test && test[0],
    Measured: ({ test }) => test && test[1],
    Needed: ({ test }) => test && needed(test),
  });
  const options = { groupOf: resultOf, onPick: choosePair, current: () => chosen.pair };
  addSection(
    "failures",
    `Candidates that did not become loops (${number(failures.length)})`,
    followingTable(failures, columns, options),
  );
}

function showSimilarity() {
  if (!data.run.similarity) return;
  const { image, rows, columns, top } = data.run.similarity;
  const caption =
    `Down: ${number(rows)} searches. Across: ${number(columns)} searchable keyframes. Black is 0 or not searched, ` +
    `and pale yellow is ${number(top)}, on a square-root scale. A route driven twice shows as a slanted line.`;
  const matrix = () => html("img", { class: "matrix", src: image, alt: "Similarity matrix" });
  addFolded("similarity", "Similarity", enlargeable(matrix(), matrix, caption));
}

function showSummary() {
  const { cpu_seconds, counts, parameters, keyframes: count } = data.run.summary;
  const nameOf = ([name]) => name;
  const valueOf = ([, value]) => value;
  const perKeyframe = (seconds) => (1000 * seconds) / count;
  const times = leaves(cpu_seconds);
  const total = sum(times, valueOf);
  const timeColumns = { Activity: nameOf, Seconds: valueOf, "ms a keyframe": (time) => perKeyframe(valueOf(time)) };
  addFolded("time", "CPU time", table(times, timeColumns, { totals: ["Total", total, perKeyframe(total)] }));
  const groupOf = ([name]) => (name.includes(".") ? name.split(".")[0] : "general");
  addFolded("counts", "Counts", table(leaves(counts), { Name: nameOf, Count: valueOf }, { groupOf }));
  addFolded(
    "parameters",
    "Parameters",
    table(leaves(parameters), { Name: nameOf, Value: (entry) => String(valueOf(entry)) }, { groupOf }),
  );
}

// The leaves of nested objects, as [dotted name, value].
function leaves(tree, prefix = "") {
  return Object.entries(tree).flatMap(([name, value]) =>
    value?.constructor === Object ? leaves(value, `${prefix}${name}.`) : [[prefix + name, value]],
  );
}
