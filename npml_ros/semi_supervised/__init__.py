"""Classifiers that also learn from rows without a label, which carry the label -1."""

from npml_ros.semi_supervised.label_propagation import LabelPropagation
from npml_ros.semi_supervised.labels import UNLABELLED, UnreachedWarning
from npml_ros.semi_supervised.laplacian_rls import LaplacianRLS
from npml_ros.semi_supervised.transductive_svm import TransductiveSVM

__all__ = ["UNLABELLED", "LabelPropagation", "LaplacianRLS", "TransductiveSVM", "UnreachedWarning"]
