"""The controls, the warp of a reference to a head, and the target mask."""
