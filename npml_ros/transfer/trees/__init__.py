"""Transfer for decision trees: a new case's few rows, with the rows or trees of similar cases."""

from npml_ros.transfer.notices import TransferWarning
from npml_ros.transfer.trees.classifier import TreeTransferClassifier
from npml_ros.transfer.trees.dissimilarity import tree_dissimilarity

__all__ = ["TransferWarning", "TreeTransferClassifier", "tree_dissimilarity"]
