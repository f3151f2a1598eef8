"""The patch series and the refcount designs, as changes to a user's source tree."""
