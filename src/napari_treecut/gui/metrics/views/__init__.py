"""The parts of the dock. They draw what they are given, and signal clicks."""
