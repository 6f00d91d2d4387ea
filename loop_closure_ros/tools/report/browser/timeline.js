// The keyframes in their order, with an arc for each loop. It needs no poses, and zooms only along its length.

const TIMELINE_MARGIN = 14;
const BASELINE_HEIGHT = 32;
const ARC_POINTS = 25;

const hasInliers = (pair) => !pair.isLoop && pair.fitted;
const refusedKeyframes = keyframes.filter((each) => each.pairs.length && hasInliers(each.pairs[0]));

class Timeline extends Chart {
  constructor(figure) {
    super(figure, "Timeline, by frame number");
  }

  get baseline() {
    return this.size[1] - BASELINE_HEIGHT;
  }

  // Pixels for each keyframe, before zooming.
  get pitch() {
    return (this.size[0] - 2 * TIMELINE_MARGIN) / keyframes.length;
  }

  x(index) {
    return this.zoomed(TIMELINE_MARGIN + (index + 0.5) * this.pitch, 0);
  }

  spot(keyframe) {
    return [this.x(keyframe.index), this.baseline];
  }

  // Half an ellipse, the higher the further back it reaches.
  trace({ query, match }) {
    const [start, end] = [this.x(match.index), this.x(query.index)];
    const height =
      (this.baseline - (sessions.length > 1 ? 22 : 10)) *
      Math.sqrt(Math.abs(query.index - match.index) / keyframes.length);
    return Array.from({ length: ARC_POINTS }, (_, k) => {
      const turn = (Math.PI * k) / (ARC_POINTS - 1);
      return [start + ((end - start) * (1 - Math.cos(turn))) / 2, this.baseline - 6 - height * Math.sin(turn)];
    });
  }

  // On the strip and below it, only keyframes are meant.
  pick([x, y]) {
    if (y < this.baseline - 6) return super.pick([x, y]);
    chooseKeyframe(nearest(keyframes, (each) => Math.abs(this.x(each.index) - x)).item);
  }

  shapes() {
    if (!this.size[0]) return [];
    const reach = Math.max(0.8, (this.pitch * this.zoom) / 2 + 0.3);
    const across = (keyframe, y) => [
      [this.x(keyframe.index) - reach, y],
      [this.x(keyframe.index) + reach, y],
    ];
    const upright = (x, top, bottom) => [
      [x, top],
      [x, bottom],
    ];
    const arcs = [...grouped(this.visibleLoops(), loopStyle)].flatMap(([style, members]) => {
      const width = clamp((this.size[0] * this.zoom) / members.length / 8, 0.12, 1.3); // So that many stay apart.
      const traces = members.map((loop) => this.trace(loop));
      const lines = filled(path(`${style} arcs`, traces), { style: `--arc-width: ${width}` });
      return [
        lines,
        dots(
          style,
          traces.map((trace) => trace.at(-1)),
        ),
      ];
    });
    return [
      path(
        "grid",
        sessions.slice(1).map((each) => upright(this.x(each.keyframes[0].index - 0.5), 0, this.size[1])),
      ),
      ...arcs,
      ...byStepStyle(keyframes).map(([style, members]) =>
        path(
          `${style} strip`,
          members.map((each) => across(each, this.baseline)),
        ),
      ),
      path(
        "refused",
        refusedKeyframes.map((each) => upright(this.x(each.index), this.baseline + 9, this.baseline + 14)),
      ),
      ...this.frameNumbers(),
      ...this.sessionNames(),
    ];
  }

  frameNumbers() {
    const indexAt = (x) => (x - this.x(0)) / (this.pitch * this.zoom);
    const indices = ticks(indexAt(8), indexAt(this.size[0] - 18), this.size[0] / 60).filter(
      (index) => keyframes[index],
    );
    const label = (index) =>
      svg("text", { x: this.x(index), y: this.size[1] - 4, "text-anchor": "middle" }, keyframes[index].frame);
    return indices.map(label);
  }

  // Where there is room for them.
  sessionNames() {
    if (sessions.length < 2) return [];
    return sessions.flatMap(({ name, label, keyframes: members }) => {
      const left = Math.max(0, this.x(members[0].index - 0.5));
      const right = Math.min(this.size[0], this.x(members.at(-1).index + 0.5));
      const text = [name, label].find((each) => 7.5 * each.length < right - left);
      return text ? svg("text", { class: "name", x: left + 3, y: 13 }, text) : [];
    });
  }
}
