"""What would break a muon model: its coverage under conditions that its job did not allow for."""
