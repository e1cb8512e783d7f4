"""Relation extraction between the entities of a whole document."""
