"""Real queries."""
