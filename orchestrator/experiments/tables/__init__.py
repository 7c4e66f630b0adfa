"""Transfer between real tables: reading them, drawing rows from them, and fitting."""
