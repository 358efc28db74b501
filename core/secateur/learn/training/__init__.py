"""Training a model, and judging it by its decisions."""
