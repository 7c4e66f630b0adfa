"""Speed and memory, each against an honest peer in the same run."""
