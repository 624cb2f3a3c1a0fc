"""One file for each format version that changes the tables."""
