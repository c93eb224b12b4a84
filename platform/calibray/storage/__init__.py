"""Tables and folders at a path or URI."""
