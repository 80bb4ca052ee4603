"""From one concrete export to a network that is symbolic in width, depth and input size.

The export is folded (`folding`), its stages are found and rolled (`stages`, `rolling`), and the
ordinary rules run over it with an unknown for each baked number (`walker`, `unknowns`). What is
still free then either grows or stays (`widths`, `naming`). The result must count as the export
does (`attempts`).
"""
