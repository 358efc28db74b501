"""Learning which elements matter, for any universe."""
