"""The driver: measures servers through the pin_bench extension, and reports."""

__version__ = "1.1.0"
