"""What the searches for a checked answer share: the loop of attempts, its clock, and their moves."""
