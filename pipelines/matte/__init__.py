"""The recipe for the matting network."""
