"""Tiles and test-time views around any runner of a network."""
