"""Raw signals: how they are binned and thinned, and the other forms in which they come."""
