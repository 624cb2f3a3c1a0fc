"""The `anchors` method: a radio map that starts from the anchors' places, and learns from unlabelled use."""
