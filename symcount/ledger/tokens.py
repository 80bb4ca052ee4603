"""Leading terms in the number of tokens, where attention works on the patches of an image."""

from symcount.dims import Dim, ratio, symbol, symbols_of, total
from symcount.dims.asymptotics import leading
from symcount.dims.expr import from_terms, terms_of
from symcount.ledger.ledger import Ledger
from symcount.structure.attention import find_attention


def image_tokens(ledger: Ledger) -> Dim | None:
    """The most keys that any attention has, to leading order, if they follow the resolution."""
    sides = {name for name, info in ledger.symbols.items() if info.role == "resolution"}
    if not sides:
        return None
    keys = (leading(one.trait.keys, sides) for one in find_attention(ledger.trace, ledger.roles))
    found = [size for size in keys if symbols_of(size) & sides and len(terms_of(size)) == 1]
    return max(found, key=lambda size: sum(terms_of(size).values()), default=None)


def in_tokens(size: Dim, tokens: Dim, name: str) -> Dim:
    """H²·W²·d/65,536 is n²·d, if n is H·W/256."""
    (own,) = terms_of(tokens)
    needed = [(atom, exponent) for atom, exponent in own if exponent > 0]
    terms = []
    for monomial, factor in terms_of(size).items():
        term = from_terms({monomial: factor})
        for _ in range(min(dict(monomial).get(atom, 0) // n for atom, n in needed)):
            term = ratio(term, tokens) * symbol(name)
        terms.append(term)
    return total(terms)
