# An edge as the nodes exchange it: a similarity transform between two body frames.

KeyframeId source       # It is the parent frame.
KeyframeId target       # It is the child frame.
string kind             # odometry, tracking, loop or merged.
string step             # As in GraphEdge.
float64[16] similarity  # Row-major [[s R, t], [0, 1]], in the source's unit of length; s is the target's.
float64[49] covariance  # Row-major, on the right, in the order x y z rx ry rz log(s).
