"""What the hooks pass between core and a plugin."""
