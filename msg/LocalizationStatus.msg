# Whether the robot's pose in the map can be trusted.

string INITIALISING=initialising  # The images have not confirmed the pose yet, or there is none.
string TRACKING=tracking          # The images confirm it.
string ODOMETRY=odometry          # It rests on the odometry alone: the images neither confirm it nor rule it out.
string LOST=lost                  # The images contradict it. The whole map is being searched.

std_msgs/Header header              # The map frame, and the newest odometry's stamp.
string state                        # One of the above.
bool has_pose                       # Whether `pose` and map -> odom are published.
float64 seconds_since_confirmation  # Infinite if there has been none.
float64 metres_since_confirmation   # Along the way, by the odometry. Infinite if there has been none.
string map                          # The map's file. Empty until the place node has said.
bool read_only                      # Whether the robot only localises in it.
