"""Making symbols of the widths and input sizes that an export holds as numbers.

`interpreter` runs the ordinary rules with `unknowns` in place of numbers. `constant_rewrites` and
`reshapes` put them into operators that hold sizes, and `computed` follows the file's own
arithmetic. `axis_usage` records how each size is used; `widths` and `fixed` decide what grows.
"""
