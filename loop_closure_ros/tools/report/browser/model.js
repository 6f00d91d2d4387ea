// The data as linked objects, and what the reader has chosen. A pair is a loop or a candidate.

const data = JSON.parse(byId("data").textContent);
const records = ({ columns, rows }) => rows.map((row) => Object.fromEntries(columns.map((name, k) => [name, row[k]])));

const sessions = data.sessions.map((session) => {
  const label = session.robot ? `${session.robot}/${session.number}` : String(session.number);
  return { ...session, label, keyframes: [] };
});
const keyframes = records(data.keyframes).map((row, index) => {
  const session = sessions[row.session];
  const id = `${session.robot}/${session.number}/${row.number}`;
  const keyframe = { ...row, index, id, session, position: row.after ?? row.before, pairs: [] };
  session.keyframes.push(keyframe);
  return keyframe;
});
const withEnds = (row) => ({ ...row, query: keyframes[row.query], match: keyframes[row.match] });
const loops = records(data.loops).map((row) => ({ ...withEnds(row), isLoop: true }));
const candidates = records(data.candidates).map((row) => ({ ...withEnds(row), outcome: data.outcomes[row.outcome] }));
const places = data.places.map((place) => ({ ...place, keyframe: keyframes[place.keyframe] }));

// Each keyframe lists its own loops, its other candidates from the nearest miss down, and then later loops to it.
for (const loop of loops) loop.query.pairs.push(loop);
for (const candidate of candidates) {
  const same = (loop) => loop.match === candidate.match && String(loop.views) === String(candidate.views);
  candidate.loop = candidate.query.pairs.find(same);
  if (candidate.loop) candidate.loop.candidate = candidate;
}
const stageOf = (candidate) => data.outcomes.indexOf(candidate.outcome);
const failures = candidates.filter((candidate) => !candidate.loop);
failures.sort((a, b) => stageOf(b) - stageOf(a) || b.similarity - a.similarity);
for (const failure of failures) failure.query.pairs.push(failure);
for (const loop of loops) loop.match.pairs.push(loop);

const isRetracted = (loop) => loop.retraction !== null;
const loopStyle = (loop) => (isRetracted(loop) ? "retracted" : "loop");
const stepStyle = (keyframe) => keyframe.step ?? (keyframe.session.earlier ? "earlier" : "route");
const frameName = (keyframe) => `frame ${keyframe.frame}${sessions.length > 1 ? `, ${keyframe.session.name}` : ""}`;

// The keyframe before, unless the map has dropped it.
function predecessor(keyframe) {
  const before = keyframes[keyframe.index - 1];
  return before?.session === keyframe.session && before.number === keyframe.number - 1 ? before : null;
}

const chosen = { keyframe: null, pair: null };
const onChoice = [];

function chooseKeyframe(keyframe, pair = keyframe.pairs[0]) {
  Object.assign(chosen, { keyframe, pair });
  for (const listener of onChoice) listener();
}

const choosePair = (pair) => chooseKeyframe(pair.query, pair);

function stepKeyframes(by) {
  chooseKeyframe(keyframes[clamp(chosen.keyframe.index + by, 0, keyframes.length - 1)]);
}

// From a keyframe without a loop, to the nearest loop in that direction.
function stepLoops(by) {
  const ahead = (loop) => by * (loop.query.index - chosen.keyframe.index) > 0;
  const nearest = by > 0 ? loops.find(ahead) : loops.findLast(ahead);
  const onLoop = chosen.pair?.isLoop && chosen.pair.query === chosen.keyframe;
  const next = onLoop ? loops[loops.indexOf(chosen.pair) + by] : nearest;
  if (next) choosePair(next);
}
