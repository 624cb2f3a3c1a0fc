"""What the methods share for fitting and export."""
