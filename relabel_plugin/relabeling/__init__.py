"""Relabelers, which compute a loss from a prediction and noisy labels for any task."""
