"""The Metrics dock. Only ``widget`` and ``views`` know Qt."""
