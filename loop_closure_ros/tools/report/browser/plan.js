// The route from above, before and after correction. Sessions that no loop joins share no frame, so one part shows.

const PLAN_MARGIN = 30;
const ARROW_SPACING = 130;
const MOST_NAMED_STARTS = 6;

class Plan extends Chart {
  constructor(figure) {
    const parts = [
      ...grouped(
        keyframes.filter((each) => each.position),
        (each) => each.session.part,
      ),
    ];
    parts.sort(([a], [b]) => a - b);
    const names = parts.map(([part, [first]]) => (part ? `Frame of ${first.session.name}` : "Map frame"));
    const chooser = menu("Coordinate frame", names, (index) => chooseKeyframe(parts[index][1][0]));
    const [right, up] = data.axes;
    super(figure, `Route, in ${data.unit}: ${right} to the right, ${up} up`, parts.length > 1 && chooser);
    this.parts = parts;
    this.chooser = chooser;
    this.showPart(0);
  }

  showPart(index) {
    [this.part, this.members] = this.parts[index];
    this.chooser.selectedIndex = index;
    this.places = places.filter((place) => place.position && place.keyframe.session.part === this.part);
    const points = [
      ...this.members.flatMap((each) => [each.before, each.after]),
      ...this.places.map((each) => each.position),
    ];
    this.bounds = [0, 1].map((axis) => {
      const values = points.filter(Boolean).map((point) => point[axis]);
      return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
    });
    this.zoom = 1;
    this.shift = [0, 0];
  }

  showChoice() {
    const index = this.parts.findIndex(([part]) => part === chosen.keyframe.session.part);
    if (index >= 0 && this.parts[index][0] !== this.part) this.showPart(index);
    if (sessions.length > 1) this.draw();
    super.showChoice();
  }

  // Pixels for each unit of length, before zooming.
  get scale() {
    const fit = ([low, high], axis) => Math.max(1, this.size[axis] - 2 * PLAN_MARGIN) / Math.max(high - low, 0.1);
    return Math.min(fit(this.bounds[0], 0), fit(this.bounds[1], 1));
  }

  pixel(value, axis) {
    const [low, high] = this.bounds[axis];
    const offset = (value - (low + high) / 2) * this.scale;
    return this.zoomed(this.size[axis] / 2 + (axis ? -offset : offset), axis);
  }

  project(position) {
    return position.map((value, axis) => this.pixel(value, axis));
  }

  spot(keyframe) {
    return keyframe.position && keyframe.session.part === this.part ? this.project(keyframe.position) : null;
  }

  trace(pair) {
    return [this.spot(pair.match), this.spot(pair.query)];
  }

  // The steps that lead to these keyframes, between their positions of the given name.
  steps(members, name = "position") {
    const ends = members.map((each) => [predecessor(each)?.[name], each[name]]).filter(([start, end]) => start && end);
    return ends.map((step) => step.map((position) => this.project(position)));
  }

  shapes() {
    if (!this.size[0]) return [];
    const session = sessions.length > 1 ? this.members.filter((each) => each.session === chosen.keyframe.session) : [];
    const route = byStepStyle(this.members).flatMap(([style, members]) => [
      path(style, this.steps(members)),
      dots(
        style,
        members.map((each) => this.spot(each)),
      ),
    ]);
    const edges = [...grouped(this.visibleLoops(), loopStyle)].flatMap(([style, members]) => [
      path(
        style,
        members.map((loop) => this.trace(loop)),
      ),
      dots(
        style,
        members.map((loop) => this.spot(loop.query)),
      ),
    ]);
    return [
      ...this.grid(),
      path("session", [...this.steps(session), ...session.map((each) => [this.spot(each)])]),
      path("before", this.odometry()),
      ...route,
      ...edges,
      path("mark", this.arrows()),
      ...this.landmarks(),
    ];
  }

  // Unbroken stretches, so that the dashes run on.
  odometry() {
    const stretches = [];
    for (const keyframe of this.members.filter((each) => each.before && each.after)) {
      if (!predecessor(keyframe)?.before || !stretches.length) stretches.push([]);
      stretches.at(-1).push(this.project(keyframe.before));
    }
    return stretches;
  }

  grid() {
    const [width, height] = this.size;
    const lines = [];
    const labels = [];
    for (const axis of [0, 1]) {
      const valueAt = (pixel) => (pixel - this.pixel(0, axis)) / (this.pixel(1, axis) - this.pixel(0, axis));
      const [low, high] = [valueAt(0), valueAt(this.size[axis])].sort((a, b) => a - b);
      for (const value of ticks(low, high, this.size[axis] / 60)) {
        const at = this.pixel(value, axis);
        lines.push(
          axis
            ? [
                [0, at],
                [width, at],
              ]
            : [
                [at, 0],
                [at, height],
              ],
        );
        if (at < 20 || at > this.size[axis] - 30) continue;
        labels.push(svg("text", axis ? { x: 3, y: at - 3 } : { x: at + 3, y: height - 4 }, value));
      }
    }
    return [path("grid", lines), ...labels];
  }

  // Chevrons that show the direction of travel.
  arrows() {
    const chevrons = [];
    const steps = this.steps(this.members).filter(([, end]) => this.holds(end));
    const spacing = Math.max(ARROW_SPACING, steps.reduce((sum, step) => sum + apart(...step), 0) / 40);
    let travelled = spacing / 2;
    for (const [start, end] of steps) {
      const length = apart(start, end);
      travelled += length;
      if (travelled < spacing) continue;
      travelled = 0;
      const [dx, dy] = [0, 1].map((axis) => (5 * (end[axis] - start[axis])) / length);
      const [x, y] = [0, 1].map((axis) => (start[axis] + end[axis]) / 2);
      chevrons.push([
        [x - dx - dy, y - dy + dx],
        [x, y],
        [x - dx + dy, y - dy - dx],
      ]);
    }
    return chevrons;
  }

  // Where each session starts, and the named places.
  landmarks() {
    const starts = [...grouped(this.members, (each) => each.session).values()].map(([first]) => first);
    const named = starts.filter(
      (first) => starts.length <= MOST_NAMED_STARTS || first.session === chosen.keyframe.session,
    );
    const startName = (first) => (sessions.length > 1 ? `start of ${first.session.name}` : "start");
    const triangle = ([x, y]) => [
      [x, y - 7],
      [x + 6, y + 4],
      [x - 6, y + 4],
      [x, y - 7],
    ];
    const names = [
      ...this.places.map((place) => [place.name, place.position]),
      ...named.map((first) => [startName(first), first.position]),
    ];
    return [
      path(
        "mark",
        starts.map((first) => triangle(this.spot(first))),
      ),
      path(
        "place",
        this.places.map((place) => [this.project(place.position)]),
      ),
      ...this.labels(names),
    ];
  }

  // A label leans towards the middle, and moves down where another is in its way.
  labels(names) {
    const taken = [];
    return names.flatMap(([name, position]) => {
      const spot = this.project(position);
      if (!this.holds(spot)) return [];
      const side = spot[0] > this.size[0] / 2 ? -1 : 1;
      let y = spot[1] - 9;
      while (taken.some((other) => Math.abs(other[0] - spot[0]) < 130 && Math.abs(other[1] - y) < 12)) y += 13;
      taken.push([spot[0], y]);
      return svg("text", { class: "name", x: spot[0] + 9 * side, y, "text-anchor": side > 0 ? "start" : "end" }, name);
    });
  }
}
