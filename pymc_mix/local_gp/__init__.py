"""Local Gaussian process experts, glued into one field."""
