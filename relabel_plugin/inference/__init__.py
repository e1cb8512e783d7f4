"""Loading trained models without AllenNLP."""
