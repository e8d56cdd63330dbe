"""The public methods, and the Segmentation that they return."""
