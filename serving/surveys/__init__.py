"""What the console shows of a survey: where more would help, and the checks' reports."""
