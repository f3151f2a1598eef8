"""Private refcount designs: finding them, and patching them into a server."""
