"""A knowledge base: reading its table, and finding its names in text."""
