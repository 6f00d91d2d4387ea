"""Views of a cloud of points with exact descriptors, for testing geometry without images."""

import numpy as np

from loop_closure_ros.geometry.camera import Camera
from loop_closure_ros.geometry.poses import exp, inverse
from loop_closure_ros.records.keyframes import Features, KeyframeId, KeyframePose, View

CAMERA = Camera(640, 480, 400.0, 400.0, 319.5, 239.5)


def pose(x=0.0, y=0.0, z=0.0, rx=0.0, ry=0.0, rz=0.0):
    return exp(np.array([x, y, z, rx, ry, rz]))


def keyframe(number, T_odom_body=None, session=0):
    return KeyframePose(KeyframeId("", session, number), number, number, T_odom_body)


class Cloud:
    def __init__(self, seed, count=500):
        self.random = np.random.default_rng(seed)
        self.points = self.random.uniform((-4, -3, 4), (4, 3, 7), (count, 3))
        self.descriptors = self.random.integers(0, 256, (count, 32), np.uint8)

    def view(self, number, T_world_camera, T_odom_world=None, session=0, camera=CAMERA):
        """Without `T_odom_world` there is no odometry."""
        T_camera_world = inverse(T_world_camera)
        pixels = CAMERA.project(self.points @ T_camera_world[:3, :3].T + T_camera_world[:3, 3])
        pixels += self.random.normal(0, 0.4, pixels.shape)
        seen = ((pixels > 0) & (pixels < (639, 479))).all(axis=1)
        features = Features(pixels.astype(np.float32), np.ones(len(pixels), np.float32), self.descriptors)
        odometry = None if T_odom_world is None else T_odom_world @ T_world_camera
        return View(keyframe(number, odometry, session), (640, 480), camera, features.select(seen))
