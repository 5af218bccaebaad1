"""Serial chains, the learned arm model, and its inverse kinematics."""
