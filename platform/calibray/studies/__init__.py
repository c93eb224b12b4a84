"""What a job does with its experiments: runs each once, searches among them, or compares them."""
