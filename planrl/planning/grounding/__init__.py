"""From a lifted problem to a ground STRIPS task."""
