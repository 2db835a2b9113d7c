"""Classes and grades: a label for each whole scan, for each of one or more targets."""
