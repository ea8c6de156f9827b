"""The rank search for the layers, and then a VAE on the graph that it finds."""
