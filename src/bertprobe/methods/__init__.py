"""One module per idea, working on sentences and arrays. None loads a corpus."""
