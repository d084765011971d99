"""`Journal`, with its timeline and its diagram."""
