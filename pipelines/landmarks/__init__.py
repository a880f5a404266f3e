"""Labelling, training and scoring of the landmark model."""
