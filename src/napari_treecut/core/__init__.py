"""What every method shares: input, scaling, sampling, the merge tree and tiles."""
