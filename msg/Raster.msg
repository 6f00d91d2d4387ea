# The pixels of one grey or depth image, row by row.

string GREY=mono8   # One byte a pixel.
string DEPTH=32FC1  # Little-endian float32: metres along the optical axis; 0 or not finite where unknown.
string JPEG=jpeg    # A grey JPEG file.
string PNG=png      # A 16-bit PNG file of depth on a logarithmic scale; it may be smaller than the image.

string encoding     # One of the above.
uint32 width        # Pixels, once decoded.
uint32 height       # Pixels, once decoded.
uint8[] data        # As `encoding` says.
