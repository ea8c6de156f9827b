"""The latent model of images."""
