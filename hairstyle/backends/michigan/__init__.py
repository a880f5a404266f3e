"""The MichiGAN backend."""
