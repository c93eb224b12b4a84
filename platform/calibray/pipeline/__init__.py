"""What every study is made of: a problem, its rows, and experiments that fit, predict and score."""
