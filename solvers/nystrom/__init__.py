"""Ridge regression on the span of m kernel functions, with the rows streamed through."""
