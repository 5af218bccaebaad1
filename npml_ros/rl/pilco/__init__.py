"""PILCO: a policy from seconds of experience. Only planning imports JAX."""
