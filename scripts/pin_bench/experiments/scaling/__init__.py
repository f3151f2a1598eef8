"""Throughput by the number of backends."""
