# The place node's answer to a keyframe with `relocalize` set.

KeyframeId query                              # That keyframe.
bool found                                    # Whether a place was proved.
string message                                # Which keyframe matched, or that none did.
geometry_msgs/PoseWithCovarianceStamped pose  # As in the Relocalize service.
