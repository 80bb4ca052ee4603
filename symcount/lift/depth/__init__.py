"""Finding chains of identical blocks, and making their number a symbol.

`main_path` lists the layers, and `periods` finds the stretches of them that repeat. `cuts` says
where a block ends, `wiring` how it is connected, and `chains` keeps the blocks that are connected
alike. `stages` chooses among the chains, and `odd_blocks` adds those that differ but count.
`blocks` decides which of them one body can stand for, and `rerolling` writes the `Repeat`.
"""
