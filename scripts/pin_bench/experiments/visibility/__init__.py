"""Two ways to ask whether a tuple is dead to all."""
