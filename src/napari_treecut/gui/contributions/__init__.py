"""What napari.yaml contributes besides widgets: readers, writers and samples."""
