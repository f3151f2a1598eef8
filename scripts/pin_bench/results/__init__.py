"""A result folder, and the statistics that derive from it. Nothing here measures."""
