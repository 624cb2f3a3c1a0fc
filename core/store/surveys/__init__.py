"""What a survey is made of and leaves behind: visits, anchors, tags and the checks' reports."""
