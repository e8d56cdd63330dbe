"""A Segmentation bound to the Labels layer that shows it."""
