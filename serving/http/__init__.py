"""How a request is read, checked and answered."""
