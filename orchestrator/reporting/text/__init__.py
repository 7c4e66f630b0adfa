"""Text with mathematics in it, for a terminal, a page and LaTeX."""
