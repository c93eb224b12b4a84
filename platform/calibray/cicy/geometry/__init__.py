"""What can be computed from one matrix: its graph, intersections, cohomology and Euler number."""
