"""Problems: immutable structure plus named parameters. None of them knows a solver."""
