"""Self-collision distances from a URDF."""

from npml_ros.collision.self_collision import SelfCollision

__all__ = ["SelfCollision"]
