"""What a muon model compares with T′, and the events on which it checks its code."""
