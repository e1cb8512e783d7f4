"""Fine-grained entity typing: NFETC (Xu and Barbosa 2018)."""
