"""GAN inversion: latent codes, the optimiser and its losses."""
