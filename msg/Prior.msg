# Where odometry and earlier loops put the query, and how much motion that rests on.

geometry_msgs/Pose pose  # The query's body frame in the candidate's, in metres.
float64 travelled        # Metres.
float64 turned           # Radians.
