"""Self-collision distances from a URDF."""
