"""The recipe of the dye network."""
