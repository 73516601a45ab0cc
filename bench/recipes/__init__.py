"""Models with seeded weights, exported without a network."""
