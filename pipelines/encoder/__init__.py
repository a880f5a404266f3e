"""Training of the encoder from a crop to W+ and F."""
