"""Private refcount designs' tables alone."""
