"""Images in; labels and tables out. Each module imports its own library."""
