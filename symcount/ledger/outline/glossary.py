"""The names that an outline brings in, with what each stands for."""

from collections.abc import Iterator, Mapping
from itertools import chain, count
from string import digits

from symcount.dims import Dim, is_whole, symbol, symbol_name, symbols_of
from symcount.dims.expr import Atom, Call, Monomial, Symbol, atoms_of, from_terms, terms_of
from symcount.dims.forms import Form, Sum, Term
from symcount.dims.notation import Notation
from symcount.graph import INPUT_ROLES
from symcount.ledger.arranger import Arranger

PART = "part"  # the role of a part's name
_MANY_ROUNDINGS = 3
ROUNDED = "rounded"  # the function that is written ⟨x⟩


def names_in(form: Form | Sum) -> Iterator[str]:
    for term in form.terms:
        for base, _ in term.factors:
            yield from _names_in_atom(base) if isinstance(base, Atom) else names_in(base)


def _names_in_atom(atom: Atom) -> Iterator[str]:
    if isinstance(atom, Call):
        yield from [ROUNDED] if atom.function == ROUNDED else []
        yield from (n for arg in atom.args for own in atoms_of(arg) for n in _names_in_atom(own))
    else:
        yield from atom.symbols


class _InLayerOrder(Arranger):
    """Terms of one degree stay in the order of their layers, and unrelated ones stay apart."""

    def _rank(self, name: str) -> tuple[int, int]:
        rank, position = super()._rank(name)
        role = self.roles.get(name)
        is_head_size = role == "fixed" and name.startswith("d")  # as in d·kv·dh
        return rank + (2 if is_head_size else 3 if role == PART else 0), position

    def by_width(self, size: Dim) -> Form:
        groups = self.group(size, {"width"})
        seen = [
            tuple(pair for pair in monomial if self.has_role(pair[0], {"width"}))
            for monomial in terms_of(size)
        ]
        terms: list[Term] = []
        for width in sorted(groups, key=lambda m: (-sum(n for _, n in m), seen.index(m))):
            coefficient = groups[width]
            named = [factor for monomial, factor in terms_of(coefficient).items() if monomial]
            has_depth = any(self.roles.get(name) == "depth" for name in symbols_of(coefficient))
            is_even = len(named) > 1 and len(set(named)) == 1 and is_whole(coefficient)
            if width and (has_depth or is_even):
                terms.append(self._product(coefficient, width))
            else:
                terms += self._each(coefficient, width)
        terms.sort(key=lambda term: term.coefficient < 0)
        return Form(tuple(terms))

    def _each(self, coefficient: Dim, width: Monomial) -> Iterator[Term]:
        terms = terms_of(coefficient)
        for monomial in self._highest_first(terms):
            yield self._product(from_terms({monomial: terms[monomial]}), width)


class Glossary:
    """A name is a symbol like any other, so that sizes can be written in it."""

    def __init__(self, roles: Mapping[str, str]) -> None:
        self.arranger = _InLayerOrder(roles)
        self.roles = self.arranger.roles
        self.definitions: dict[str, Form] = {}
        self.headings: dict[str, str] = {}  # hw(4) is defined under hw(s)
        self._taken = set(roles)
        # Beside a symbol c2, a column c would have two meanings for its second cell.
        self._taken |= {name.rstrip(digits) for name in roles} - {"L"}
        self._counts: dict[Dim, Dim] = {}
        self._brackets: dict[str, Form] = {}

    def is_free(self, name: str) -> bool:
        return name not in self._taken

    def reserve(self, name: str) -> None:
        self._taken.add(name)

    def unused(self, name: str, *, keep: bool = True) -> str:
        names = chain([name], (f"{name}{n}" for n in count(2)))
        found = next(filter(self.is_free, names))
        self._taken.update([found] if keep else ())
        return found

    def use(self, name: str, role: str, heading: str = "") -> Dim:
        self.arranger.add(name, role)
        self._taken.add(name)
        self.headings[name] = heading or name
        return symbol(name)

    def count(self, blocks: Dim) -> Dim:
        """With L′ for the blocks of an irregular pattern, which are a sum of many roundings."""
        terms = terms_of(blocks).items()
        rounded = {m: factor for m, factor in terms if any(isinstance(a, Call) for a, _ in m)}
        if len(rounded) < _MANY_ROUNDINGS:
            return blocks
        sign = 1 if max(rounded.values()) > 0 else -1
        size = sign * from_terms(rounded)
        if size not in self._counts:
            name = "L" + "′" * (1 + len(self._counts))
            self.definitions[name] = self.arranger.expanded(size)
            self._counts[size] = self.use(name, "depth")
        return blocks + sign * (self._counts[size] - size)

    def bracket(self, size: Dim) -> Dim:
        """A sum that stays one factor, and is written out in brackets."""
        name = f"({len(self._brackets)})"
        self._brackets[name] = self.arranger.expanded(size)
        return self.use(name, "data")

    def written(self, form: Form) -> Form:
        """With each of those brackets written out."""

        def factor(base: Atom | Form | Sum) -> Atom | Form | Sum:
            if isinstance(base, Atom):
                return self._brackets.get(base.name, base) if isinstance(base, Symbol) else base
            return base._replace(terms=self.written(Form(base.terms)).terms)

        return Form(
            tuple(Term(c, tuple((factor(b), n) for b, n in factors)) for c, factors in form.terms)
        )

    def is_part(self, size: Dim) -> bool:
        return self.roles.get(symbol_name(size) or "") == PART

    def length(self, form: Form) -> int:
        return len(Notation(self.arranger).form(self.written(form)))

    def on_input(self, size: Dim) -> bool:
        """Whether it follows a size of the input other than the batch."""
        return any(self.roles.get(name) in INPUT_ROLES - {"batch"} for name in symbols_of(size))
