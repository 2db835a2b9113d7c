"""Batched augmentation on the training device, for 2D and 3D alike."""
