"""What talks to a node from outside: the bag player, the demo, and the harness that runs a node locally."""
