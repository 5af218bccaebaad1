"""Learning a new case from few data and from related cases."""
