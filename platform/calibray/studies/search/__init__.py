"""Search campaigns: any job, tried with many settings, of which only the best meets the test data."""
