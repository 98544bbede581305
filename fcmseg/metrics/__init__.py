"""Agreement between label images."""
