"""The user's own pgbench scripts, which `queries` and `scaling` both run."""
