"""Draws demo.png from the route that `loop-closure demo` plays: `python docs/draw_demo.py`."""

from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image

from loop_closure_ros.features.correspondences import matched_pixels
from loop_closure_ros.pipeline import Pipeline
from loop_closure_ros.simulation.recording import CAMERA, simulate

simulation, views = simulate(), {}
with Pipeline(observer=lambda prepared, *_: views.update({prepared.view.pose.frame: prepared.view})) as pipeline:
    loops = pipeline.run(simulation.events())
    corrected = pipeline.trajectory()[1]

figure = Figure(figsize=(9.6, 2.5), dpi=100, layout="constrained")
pair, before, after = figure.subplots(1, 3, width_ratios=(2, 1, 1))

loop = loops[len(loops) // 8]
frames = loop.match.frame, loop.query.frame
old, new = matched_pixels(*(views[frame] for frame in frames))
pair.imshow(np.hstack([simulation.pixels(frame).image for frame in frames]), cmap="gray")
pair.axvline(CAMERA.width, color="white")
pair.add_collection(
    LineCollection(np.stack([old, new + np.array([CAMERA.width, 0])], axis=1)[::5], color="#3dff8a", lw=0.6)
)
pair.set_title("A place, and the same place a lap later", size=11)

truth = np.array(simulation.truth)[:, :2, 3]
after.sharex(before)
after.sharey(before)
for axes, poses, title in ((before, simulation.odometry, "Odometry and loops"), (after, corrected, "Corrected")):
    route = (simulation.truth[0] @ np.array(poses))[:, :2, 3]
    axes.plot(*truth.T, color="#c5cbd4", lw=3, label="true")
    axes.plot(*route.T, color="#1f66c1", lw=1, label="estimated")
    axes.add_collection(
        LineCollection([route[[each.query.frame, each.match.frame]] for each in loops], color="#e07000", lw=0.6)
    )
    axes.set_aspect("equal")
    axes.set_title(title, size=11)
after.legend(loc="center", frameon=False, fontsize=9)
for axes in (pair, before, after):
    axes.set_axis_off()

(canvas := FigureCanvasAgg(figure)).draw()
picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
picture.save(Path(__file__).with_name("demo.png"), optimize=True)
