"""What the experiments that run background workers have in common."""
