"""What the flows and the API tell each other: jobs, a champion's health, and a canary's figures."""
