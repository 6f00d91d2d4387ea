"""Small cameras of every kind that the simulator's tests look through."""

from loop_closure_ros.geometry.camera import Camera

CAMERAS = {
    "pinhole": Camera(320, 240, 225, 225, 159.5, 119.5),
    "plumb_bob": Camera(320, 240, 230, 229, 163, 117, "plumb_bob", (-0.28, 0.07, 0.002, -0.001, 0)),
    "rational_8": Camera(
        320, 240, 200, 200, 158, 122, "rational_polynomial", (0.5, -0.3, 1e-3, 0, 0.1, 0.8, -0.2, 0.1)
    ),
    "rational_14": Camera(
        320,
        240,
        *(200, 200, 158, 122),
        "rational_polynomial",
        (0.5, -0.3, 1e-3, 0, 0.1, 0.8, -0.2, 0.1, 0.01, -0.002, -0.008, 0.001, 0.03, -0.02),
    ),
    "equidistant": Camera(320, 240, 145, 145, 161, 118, "equidistant", (0.004, 0.001, -0.002, 0.0002)),
    "negative_fy": Camera(320, 240, 240.6, -240, 159.5, 119.5),
    "off_centre": Camera(320, 240, 225, 225, 90, 170),
    "oblong_skewed_pixels": Camera(320, 240, 190, 290, 159.5, 119.5, skew=8),
}
WIDE_CAMERAS = {  # The fisheyes see about 200 degrees across, and more in their corners.
    "equirectangular": Camera.panorama(640, 320),
    "double_sphere": Camera(400, 400, 92, 92, 201, 198, "double_sphere", (-0.2, 0.58)),
    "mei": Camera(400, 400, 340, 340, 199, 202, "mei", (1.9, -0.05, 0.1, 0.001, -0.0005)),
    "eucm": Camera(400, 400, 115, 115, 201, 198, "eucm", (0.62, 1.05)),
    "equidistant": Camera(400, 400, 114, 114, 201, 198, "equidistant", (0.004, 0.001, -0.002, 0.0002)),
}
