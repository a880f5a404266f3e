"""The latent backend: alignment and blending in a StyleGAN2 latent space."""
