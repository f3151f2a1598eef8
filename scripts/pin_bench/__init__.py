"""The driver: measures servers through the pin_bench extension, and reports."""
