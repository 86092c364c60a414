"""What reaches into the clearance profile."""
