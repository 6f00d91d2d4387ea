showNotes();
if (keyframes.length) {
  chosen.keyframe = keyframes[0];
  const hasRoute = keyframes.some((keyframe) => keyframe.position);
  const charts = [new Timeline(byId("timeline"))];
  if (hasRoute) charts.push(new Plan(byId("plan")));
  byId("plan").hidden = !hasRoute;
  showLegend(charts);
  showInspector();
  showSessions();
  showPlaces();
  showLoops();
  showOutcomes();
  showFailures();
  const first = loops[0] ?? failures[0];
  if (first) choosePair(first);
  else chooseKeyframe(keyframes[0]);
}
if (data.run) {
  showSimilarity();
  showSummary();
}
