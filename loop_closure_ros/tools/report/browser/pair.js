// Images, with the inliers between them, and their enlargement.

const IMAGE_WIDTH = 1000; // Inliers are in thousandths of an image's sides.
const IMAGE_GAP = 12;
const WIDE_ASPECT = 2;

// The keys of the images: the match's and then the query's, or that of a keyframe alone.
function viewsOf(keyframe, pair) {
  if (!pair) return [`${keyframe.index}.${keyframe.view}`];
  return [`${pair.match.index}.${pair.views[1]}`, `${pair.query.index}.${pair.views[0]}`];
}

function drawImages(views, stacked) {
  const boxes = [];
  const corner = { x: 0, y: 0 };
  for (const [href, aspect] of views.map((view) => data.pictures[view])) {
    const height = IMAGE_WIDTH / aspect;
    boxes.push({ ...corner, width: IMAGE_WIDTH, height, href });
    if (stacked) corner.y += height + IMAGE_GAP;
    else corner.x += IMAGE_WIDTH + IMAGE_GAP;
  }
  const width = boxes.at(-1).x + IMAGE_WIDTH;
  const height = Math.max(...boxes.map((box) => box.y + box.height));
  const within = (box, x, y) => [box.x + x, box.y + (y * box.height) / 1000];
  const lines = inliersOf(views).map(([x, y, u, v]) => [within(boxes[0], x, y), within(boxes[1], u, v)]);
  const images = boxes.map((box) => svg("image", { ...box, preserveAspectRatio: "none" }));
  const overlay = svg("g", {}, path("inliers lines", lines), dots("inliers", lines.flat()));
  return svg("svg", { viewBox: `0 0 ${width} ${height}` }, ...images, overlay);
}

const inliersOf = ([match, query]) => data.inliers[`${query} ${match}`] ?? [];

function imagesFigure(keyframe, pair) {
  const wanted = viewsOf(keyframe, pair);
  const views = wanted.filter((view) => data.pictures[view]);
  if (!views.length) return note("No image: the page of a long route holds only a sample.");
  const isWide = data.pictures[views[0]][1] > WIDE_ASPECT;
  const caption = captionOf(keyframe, pair, wanted, isWide);
  const enlarged = () => drawImages(views, isWide || innerWidth < innerHeight);
  return enlargeable(drawImages(views, isWide), enlarged, caption);
}

function captionOf(keyframe, pair, views, stacked) {
  if (!pair) return `The image of ${frameName(keyframe)}.`;
  const camera = (index) => (data.rig ? `, camera ${index}` : "");
  const match = `the match ○, ${frameName(pair.match)}${camera(pair.views[1])}`;
  const query = `the query ●, ${frameName(pair.query)}${camera(pair.views[0])}`;
  if (!views.every((view) => data.pictures[view])) {
    return `Only ${data.pictures[views[0]] ? match : query}: the page of a long route holds a sample of the images.`;
  }
  const order = `First ${match}; then ${query}.`;
  if (inliersOf(views).length) return `${order} Green lines join a sample of the inliers.`;
  return `${order} ${pair.isLoop || pair.fitted ? "The page does not hold the inliers of this pair." : "There are no inliers to draw."}`;
}

function enlargeable(picture, enlarged, caption) {
  const open = button(picture, () => enlarge(enlarged(), caption), {
    class: "plain picture",
    "aria-label": `Enlarge. ${caption}`,
  });
  return html("figure", {}, open, html("figcaption", {}, `${caption} Click to enlarge.`));
}

function enlarge(picture, caption) {
  const dialog = byId("enlarged");
  const overlay = picture.querySelector("g:has(path:not([d='']))");
  const toggle = overlay && checkbox(true, (shown) => overlay.toggleAttribute("hidden", !shown), "Inliers");
  dialog.replaceChildren(
    controls(
      button("Close", () => dialog.close()),
      toggle,
      html("span", { class: "note" }, caption),
    ),
    picture,
  );
  dialog.onclick = (event) => {
    if (event.target === dialog) dialog.close();
  };
  dialog.showModal();
}
