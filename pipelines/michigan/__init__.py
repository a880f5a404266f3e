"""Training and scoring the MichiGAN networks."""
