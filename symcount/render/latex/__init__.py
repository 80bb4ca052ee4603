"""LaTeX that compiles in pdflatex with amsmath, array, booktabs and longtable."""
