"""Relation extraction from bags of sentences: PCNN (Zeng et al. 2015; Lin et al. 2016)."""
