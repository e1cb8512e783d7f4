"""The review of a project: its facts and entities, in their documents."""
