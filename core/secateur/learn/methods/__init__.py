"""The losses and layers, a file for each family."""
