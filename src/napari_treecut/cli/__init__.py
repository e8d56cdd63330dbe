"""The ``treecut`` command: a thin shell over the public interface."""
