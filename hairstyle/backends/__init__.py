"""The methods that produce a hair layer from a target."""
