"""Training a StyleGAN2: adversarially, or by distilling another generator."""
