"""From a scan to the array that a network sees, and back; the on-disk cache."""
