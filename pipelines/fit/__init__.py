"""The fit network's training recipe."""
