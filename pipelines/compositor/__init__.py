"""The compositor's training recipe."""
