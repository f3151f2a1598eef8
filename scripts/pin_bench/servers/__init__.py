"""Finding, building and running the servers that get measured."""
