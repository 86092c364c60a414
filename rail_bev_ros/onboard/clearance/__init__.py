"""What is free, occupied or unseen along the track, and the status that follows."""
