"""Simulated arms and sensors, and the lock-step runner. Only scoring sees their truth."""
