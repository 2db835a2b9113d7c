"""The plan, and the rules that derive it from the data."""
