"""Railway perception from LiDAR and camera, onboard and offline."""
