"""Training and scoring of the face parser."""
