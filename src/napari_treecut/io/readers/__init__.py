"""One module for each family of formats; each opens a file as a ``Stored``."""
