"""Local features from neural networks. They need the extra `learned`, and are imported only when chosen."""
