"""Quality metrics for transfers, by this package or by any other method."""
