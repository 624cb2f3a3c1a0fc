"""What devices are called, where each is and was last, and how long it stayed. It outlives the scans."""
