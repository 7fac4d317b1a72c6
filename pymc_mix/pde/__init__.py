"""The heat equation on a rod, and ways to describe a field along it."""
