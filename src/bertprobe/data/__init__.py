"""Data sources, a reader per corpus, and the reader for a user's file."""
