"""The flat arrays that hold a corpus, its vocabulary and its word vectors."""
