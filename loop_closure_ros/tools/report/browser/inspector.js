// The panel that shows the chosen keyframe: what was tried there, and why each candidate failed or became a loop.

const KINDS = {
  metric: "It measures the full relative pose.",
  direction: "It measures the rotation and the bearing, but no distance in metres.",
  place: "It names the place, but measures no pose.",
};

const revealInspector = () => byId("inspector").scrollIntoView({ block: "nearest" });

function resultOf(pair) {
  if (pair.isLoop) return isRetracted(pair) ? "Retracted loop" : "Loop";
  return pair.outcome.code === "passed" ? "Outranked" : pair.outcome.name;
}

function showInspector() {
  const heading = html("h2", { "aria-live": "polite" });
  const frame = html("input", { type: "number", min: 0 });
  frame.onchange = () => {
    if (frame.value === "") return;
    chooseKeyframe(
      nearest(chosen.keyframe.session.keyframes, (each) => Math.abs(each.frame - frame.valueAsNumber)).item,
    );
  };
  const navigation = controls(
    heading,
    button("←", () => stepKeyframes(-1), { "aria-label": "Previous keyframe" }),
    button("→", () => stepKeyframes(1), { "aria-label": "Next keyframe" }),
    html("label", {}, "Frame ", frame),
  );
  const [facts, pairView, list, commands] = ["facts", "pair", "tried", "commands"].map((id) => html("div", { id }));
  byId("inspector").append(navigation, facts, pairView, list, commands);

  let listed = null;
  onChoice.push(() => {
    const { keyframe, pair } = chosen;
    heading.textContent = `Keyframe ${keyframe.id}`;
    frame.value = keyframe.frame;
    facts.replaceChildren(keyframeFacts(keyframe));
    pairView.replaceChildren(...whyNoPair(keyframe), ...pairFacts(keyframe, pair));
    if (listed === keyframe) list.querySelector(".table")?.follow();
    else list.replaceChildren(...pairList(keyframe));
    listed = keyframe;
    if (data.map) commands.replaceChildren(...removalCommands(keyframe, pair));
  });
}

function keyframeFacts({ stamp, session, after, step }) {
  const date = new Date(1000 * stamp).toISOString().replace("T", " ").replace("Z", " UTC");
  const sentences = [`Stamp ${stamp.replace(/\.?0+$/, "")} s, ${date}.`];
  if (after)
    sentences.push(
      `At ${data.axes.map((axis, k) => `${axis} = ${Number(after[k].toFixed(2))}`).join(", ")} ${data.unit}.`,
    );
  if (step) sentences.push(`Step ${step}. ${data.steps[step]}`);
  if (session.earlier) sentences.push("The map held it before this run.");
  return note(sentences.join(" "));
}

function whyNoPair(keyframe) {
  const wasSearched = data.run && !keyframe.session.earlier;
  if (wasSearched && !keyframe.pairs.some((pair) => pair.query === keyframe)) {
    return [html("p", {}, "No candidate: every stored keyframe was recent, still in view, or not similar at all.")];
  }
  return keyframe.pairs.length ? [] : [html("p", {}, "No loop ends here.")];
}

function pairFacts(keyframe, pair) {
  if (!pair) return [imagesFigure(keyframe, null)];
  const title = html("h3", {}, `${resultOf(pair)}: frame ${pair.query.frame} to frame ${pair.match.frame}`);
  return [title, imagesFigure(keyframe, pair), ...(pair.isLoop ? loopFacts(pair) : failureFacts(pair))];
}

function loopFacts(loop) {
  const sentences = [
    `A ${loop.kind} loop with ${loop.inliers} inliers and a score of ${number(loop.score)}. ${KINDS[loop.kind]}`,
  ];
  for (const name of ["correction", "residual"]) {
    const [length, degrees] = loop[name];
    const parts = [
      length !== null && `${number(length)} ${data.unit}`,
      degrees !== null && `${number(degrees)}°`,
    ].filter(Boolean);
    if (parts.length) sentences.push(`Its ${name} is ${parts.join(" and ")}.`);
  }
  if (loop.candidate && loop.candidate.outcome.code !== "passed") {
    sentences.push(`It was held back as “${loop.candidate.outcome.name}” until a later keyframe confirmed it.`);
  }
  const retraction = isRetracted(loop) ? [html("p", { class: "measure" }, `Retracted: ${loop.retraction}`)] : [];
  return [...retraction, html("p", {}, sentences.join(" "))];
}

function failureFacts({ outcome, test }) {
  const facts = [html("p", {}, outcome.meaning)];
  if (test)
    facts.push(html("p", { class: "measure" }, `Measured ${test[0]}: ${shown(test[1])}. Needed: ${needed(test)}.`));
  if (outcome.advice) facts.push(note(`If this is a true revisit: ${outcome.advice}`));
  return facts;
}

// With all the digits that came, or a near miss would look like a tie.
const shown = (value) => value ?? "not a number";
const needed = ([, measured, limit]) =>
  `${measured !== null && measured <= limit ? "at least" : "below"} ${shown(limit)}`;

function pairList(keyframe) {
  if (!keyframe.pairs.length) return [];
  const other = (pair) => (pair.query === keyframe ? pair.match : pair.query);
  const columns = {
    "Other frame": (pair) => other(pair).frame,
    ...(sessions.length > 1 && { Session: (pair) => other(pair).session.name }),
    ...(data.run && { Similarity: (pair) => (pair.candidate ?? pair).similarity }),
    Result: (pair) => resultOf(pair) + (pair.query === keyframe ? "" : ", from there to here"),
  };
  const options = { onPick: (pair) => chooseKeyframe(keyframe, pair), current: () => chosen.pair };
  return [
    html("h3", {}, data.run ? "Candidates and loops of this keyframe" : "Loops of this keyframe"),
    table(keyframe.pairs, columns, options),
  ];
}

function removalCommands(keyframe, pair) {
  const quoted = (word) => (/^[\w/.:@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  const map = quoted(data.map);
  const remove = `loop-closure map remove ${map} -o new.db --robot=${quoted(keyframe.session.robot)} --session ${keyframe.session.number}`;
  const commands = [
    pair && !isRetracted(pair) && ["This loop", `loop-closure map retract ${map} -o new.db -- ${quoted(pair.id)}`],
    ["This keyframe; widen the times for a stretch", `${remove} --since ${keyframe.stamp} --until ${keyframe.stamp}`],
    sessions.length > 1 && ["This session", remove],
  ];
  const lines = commands
    .filter(Boolean)
    .flatMap(([what, command]) => [note(what), html("code", {}, ...withOptions(command))]);
  return [html("h3", {}, "To remove"), ...lines];
}
