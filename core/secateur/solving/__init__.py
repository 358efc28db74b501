"""Full solves, in this thread, in several, or on a cluster."""
