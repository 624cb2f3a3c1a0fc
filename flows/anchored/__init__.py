"""Training from the anchors' places and from unlabelled use, and judging what comes of it."""
