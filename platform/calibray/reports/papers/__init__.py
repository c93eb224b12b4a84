"""The pictures that papers print, each for one observation and on any Matplotlib axes."""
