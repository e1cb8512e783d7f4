"""Reviewing a run's labels: the session, its views, and what it reads from the run."""
