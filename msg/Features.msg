# The local features of one image, the most useful first.

string kind             # What made them, such as orb or edgepoint2-L64.
float32[] pixels        # x and y of each feature, in pixels of the keyframe's image.
float32[] sigmas        # Standard deviation of each position, in pixels.
bool binary             # Whether a descriptor is packed bits, or else little-endian float32 of unit length.
uint32 descriptor_size  # Bytes or floats in one descriptor.
uint8[] descriptors     # One after another.
bool has_inverse_depths   # Whether depth, stereo or tracking found any.
float32[] inverse_depths  # 1 / range from the optical centre and its standard deviation, in 1/m; NaN if unknown.
