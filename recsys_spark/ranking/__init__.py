"""Top-N lists."""
