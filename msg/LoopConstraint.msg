# Two keyframes that see one place: an edge from `match` to `query`, inv(T_match) * T_query.

string METRIC=metric        # A full pose.
string DIRECTION=direction  # Rotation and bearing, no scale.
string PLACE=place          # No pose.

string id            # Names the constraint in retractions.
KeyframePose query   # The new keyframe, with its id and stamp.
KeyframePose match   # The old keyframe, with its id and stamp.
bool between_robots  # Whether the two keyframes are of different robots.
string kind          # One of the above.

# The query's body frame in the match's body frame, in metres.
# direction: the position is the unit vector from the match's camera centre to the query's, in the match's body axes,
# or zero where the two cannot be told apart. place: the identity.
geometry_msgs/Pose pose

# Row-major, in the order x y z rx ry rz (metres, radians), of a perturbation in the query's body frame:
# pose * exp(xi). Whatever is not measured has the variance 1e6.
float64[36] covariance

uint32 inliers  # Feature matches that fit the geometry.
float64 score   # Higher is surer. No unit.
