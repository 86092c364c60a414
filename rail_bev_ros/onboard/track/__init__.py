"""Where the track runs."""
