"""The cost of a pin by the number held."""
