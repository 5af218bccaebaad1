"""Reinforcement learning. Running a saved policy needs neither Gymnasium nor JAX."""

from npml_ros.rl.box import Box
from npml_ros.rl.course import Course, learning_curve
from npml_ros.rl.method import METHODS, Actor, Episode, Method, create_method
from npml_ros.rl.policy import Policy
from npml_ros.rl.training import Training, make_environment, mean_return, run_episode

__all__ = [
    "METHODS",
    "Actor",
    "Box",
    "Course",
    "Episode",
    "Method",
    "Policy",
    "Training",
    "create_method",
    "learning_curve",
    "make_environment",
    "mean_return",
    "run_episode",
]
