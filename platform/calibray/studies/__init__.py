"""What each job and command does: the other parts, wired together."""
