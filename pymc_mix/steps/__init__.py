"""Metropolis-Hastings step methods for any model, with or without gradients."""
