"""What a run stores: its directory, its arrays and its decisions."""
