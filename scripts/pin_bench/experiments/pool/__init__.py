"""The cost of a pin in a real buffer pool."""
