"""The file formats that hold matrices, and the checks of what they hold."""
