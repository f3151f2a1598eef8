"""Taking samples: what an experiment is, and how its cells are scheduled and profiled."""
