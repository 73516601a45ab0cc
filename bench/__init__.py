"""Models and measurements behind the figures in the docs."""
