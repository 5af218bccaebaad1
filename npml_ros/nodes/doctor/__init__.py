"""`npml doctor`. Only `listening` and `controllers` import ROS, and neither publishes."""
