"""What an op costs when backends share its data."""
