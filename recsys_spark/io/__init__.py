"""Sources to checked ratings, and frames to outputs."""
