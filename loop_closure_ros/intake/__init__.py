"""The camera stage: from a stream of images, odometry and transforms to keyframes."""
