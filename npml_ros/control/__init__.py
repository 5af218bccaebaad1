"""The learner and the tracker: plain objects that take time and data, and return data."""
