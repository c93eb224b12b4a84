"""Arguments in, text out. Commands import what they need when they run."""
