"""Everything that is built on AllenNLP."""
