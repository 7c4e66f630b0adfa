"""Pure functions from parameters to outputs, with their generators and bounds."""
