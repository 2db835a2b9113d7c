"""The one training loop: hardware, precision, schedule, averaging and checkpoints."""
