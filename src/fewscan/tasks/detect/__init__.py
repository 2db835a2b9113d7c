"""Detection: the places of tiny lesions in large images."""
