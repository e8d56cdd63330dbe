"""The widgets that take an Image layer to a result."""
