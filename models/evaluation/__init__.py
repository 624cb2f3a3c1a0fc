"""How good a model is: its errors, a comparison with another, and drift."""
