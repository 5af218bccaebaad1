"""Keeps every test's ROS traffic on this machine, in a domain of its own."""

import os

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_STATIC_PEERS"] = ""
os.environ["ROS_DOMAIN_ID"] = str(30 + os.getpid() % 40)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
