"""What people do with registered versions: list them, choose the one to serve, and move them."""
