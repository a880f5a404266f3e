"""Training and benchmark recipes, run from a checkout with `python -m pipelines.<name>`."""
