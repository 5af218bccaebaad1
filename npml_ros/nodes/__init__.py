"""The ROS 2 nodes, and the ways to start them. Nothing else imports ROS."""
