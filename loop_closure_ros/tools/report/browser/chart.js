// What the two plots share: zoom, pan, picking, the keyboard, and the marks of the chosen pair.

const MAX_ZOOM = 4000;
const ZOOM_STEP = 1.6;
const DRAG_PIXELS = 4;
const STEP_STYLES = ["earlier", "route", "confirmed", "unverified", "corrected", "broken"]; // The rare ones on top.
const hiddenStyles = new Set();

// A subclass gives, in pixels: `spot(keyframe)` or null, `trace(pair)` as a list of points, and `shapes()`.
class Chart {
  constructor(figure, caption, ...extraControls) {
    this.zoom = 1;
    this.shift = [0, 0];
    this.size = [0, 0];
    this.layer = svg("g");
    this.marks = svg("g");
    this.canvas = svg(
      "svg",
      { class: "chart", tabindex: 0, role: "application", "aria-label": caption },
      this.layer,
      this.marks,
    );
    const zoomButtons = [
      button("+", () => this.zoomBy(ZOOM_STEP), { "aria-label": "Zoom in" }),
      button("−", () => this.zoomBy(1 / ZOOM_STEP), { "aria-label": "Zoom out" }),
      button("Fit", () => this.zoomBy(0)),
    ];
    figure.append(controls(html("figcaption", {}, caption), ...extraControls, ...zoomButtons), this.canvas);

    this.canvas.addEventListener("wheel", (event) => this.onWheel(event), { passive: false });
    this.canvas.onpointerdown = (event) => this.onPress(event);
    this.canvas.onkeydown = (event) => this.onKey(event);
    new ResizeObserver(() => this.resize()).observe(this.canvas);
    onChoice.push(() => this.showChoice());
  }

  // From a pixel of the whole plot to one of the zoomed view, along an axis.
  zoomed(pixel, axis) {
    return pixel * this.zoom + this.shift[axis];
  }

  resize() {
    const size = [this.canvas.clientWidth, this.canvas.clientHeight];
    this.shift = this.shift.map((shift, axis) => (shift * size[axis]) / (this.size[axis] || 1));
    this.size = size;
    this.draw();
  }

  draw() {
    this.canvas.classList.toggle("zoomed", this.zoom > 1);
    const shapes = this.shapes().filter((shape) => !hiddenStyles.has(shape.classList[0]));
    this.layer.replaceChildren(...shapes);
    this.drawMarks();
  }

  joins(pair) {
    return this.spot(pair.query) && this.spot(pair.match);
  }

  visibleLoops() {
    return loops.filter((loop) => this.joins(loop) && !hiddenStyles.has(loopStyle(loop)));
  }

  drawMarks() {
    const { keyframe, pair } = chosen;
    const ends = pair ? { match: pair.match, query: pair.query } : { query: keyframe };
    this.marks.replaceChildren();
    if (pair && this.joins(pair))
      this.marks.append(path(pair.isLoop ? "highlight" : "highlight failed", [this.trace(pair)]));
    for (const [role, end] of Object.entries(ends)) {
      const spot = this.spot(end);
      if (spot)
        this.marks.append(
          svg("circle", { class: `end ${role}`, cx: spot[0], cy: spot[1], r: role === "match" ? 8 : 4 }),
        );
    }
  }

  // Pan only if the chosen keyframe is out of sight.
  showChoice() {
    const spot = this.spot(chosen.keyframe);
    if (!spot || this.zoom === 1 || this.holds(spot)) return this.drawMarks();
    this.panBy(spot.map((pixel, axis) => this.size[axis] / 2 - pixel));
  }

  holds(point) {
    return point.every((pixel, axis) => pixel >= 0 && pixel <= this.size[axis]);
  }

  panBy(pixels) {
    this.shift = this.shift.map((shift, axis) => clamp(shift + pixels[axis], this.size[axis] * (1 - this.zoom), 0));
    this.draw();
  }

  zoomBy(factor, centre = this.spot(chosen.keyframe)) {
    if (!centre || !this.holds(centre)) centre = this.size.map((side) => side / 2);
    const ratio = clamp(this.zoom * factor, 1, MAX_ZOOM) / this.zoom;
    this.zoom = Math.max(1, this.zoom * ratio);
    this.panBy(centre.map((pixel, axis) => (pixel - this.shift[axis]) * (1 - ratio)));
  }

  pointOf(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.canvas.getScreenCTM().inverse());
    return [x, y];
  }

  onWheel(event) {
    if (this.zoom === 1 && event.deltaY >= 0) return; // The page scrolls instead.
    event.preventDefault();
    this.zoomBy(ZOOM_STEP ** clamp(-event.deltaY / 150, -1, 1), this.pointOf(event));
  }

  // A press that does not move is a click.
  onPress(press) {
    if (press.button !== 0) return;
    let last = this.pointOf(press);
    let dragged = false;
    this.canvas.setPointerCapture(press.pointerId);
    this.canvas.onpointermove = (move) => {
      const point = this.pointOf(move);
      dragged ||= apart(point, last) > DRAG_PIXELS;
      if (!dragged) return;
      this.panBy([point[0] - last[0], point[1] - last[1]]);
      last = point;
    };
    this.canvas.onpointerup = () => dragged || this.pick(last);
    this.canvas.onlostpointercapture = () => (this.canvas.onpointermove = this.canvas.onpointerup = null);
  }

  onKey(event) {
    const action = {
      ArrowLeft: () => stepKeyframes(-1),
      ArrowRight: () => stepKeyframes(1),
      ArrowUp: () => stepLoops(-1),
      ArrowDown: () => stepLoops(1),
      Home: () => stepKeyframes(-Infinity),
      End: () => stepKeyframes(Infinity),
      "+": () => this.zoomBy(ZOOM_STEP),
      "=": () => this.zoomBy(ZOOM_STEP),
      "-": () => this.zoomBy(1 / ZOOM_STEP),
      0: () => this.zoomBy(0),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  // The nearest loop's line or keyframe. A keyframe wins where its dot is hit, since loops end there.
  pick(point) {
    const keyframe = nearest(
      keyframes.filter((each) => this.spot(each)),
      (each) => apart(point, this.spot(each)),
    );
    const loop = nearest(this.visibleLoops(), (each) => distanceToLine(point, this.trace(each)));
    if (keyframe.distance > Math.max(1.5, loop.distance + 0.01)) choosePair(loop.item);
    else if (keyframe.item) chooseKeyframe(keyframe.item);
  }
}

const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

function nearest(items, distanceOf) {
  let best = { item: null, distance: Infinity };
  for (const item of items) {
    const distance = distanceOf(item);
    if (distance < best.distance) best = { item, distance };
  }
  return best;
}

function distanceToLine(point, points) {
  const distances = points.slice(1).map((end, k) => {
    const start = points[k];
    const [dx, dy] = [end[0] - start[0], end[1] - start[1]];
    const along = ((point[0] - start[0]) * dx + (point[1] - start[1]) * dy) / (dx * dx + dy * dy || 1);
    const share = clamp(along, 0, 1);
    return apart(point, [start[0] + share * dx, start[1] + share * dy]);
  });
  return Math.min(...distances);
}

// Round values from `low` to `high`, at most about `most` of them.
function ticks(low, high, most) {
  const least = (high - low) / most;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const values = [];
  for (let k = Math.ceil(low / step); k * step <= high; k++) values.push(Number((k * step).toPrecision(12)) + 0);
  return values;
}

// The keyframes by the style of their steps.
function byStepStyle(members) {
  return [...grouped(members, stepStyle)].sort(([a], [b]) => STEP_STYLES.indexOf(a) - STEP_STYLES.indexOf(b));
}
