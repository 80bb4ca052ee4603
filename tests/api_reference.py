"""Writes docs/api.md from the signatures, docstrings and fields of the public API."""

import inspect
import re

import symcount
from symcount.api import options, results
from symcount.ledger import ledger
from symcount.planning import results as planning
from symcount.runtime import results as runtime

HEAD = """\
# API reference

Generated from the code; see [Python](python.md) for an introduction. `**given` is sizes, and the
[options](#options) named in italics. An `Amount` is an `int` or a SymPy expression. Every result is
an `Answer`, and most have `notes`, which say what was assumed.
"""


def summary(member):
    """The first paragraph of a docstring, and the options that it names."""
    doc = inspect.cleandoc(member.__doc__ or "")
    first = doc.partition("\n\n")[0].partition("Options:")[0]
    groups = "/".join(re.findall(r"`(\w+)Options`", doc))
    return " ".join([*first.split(), *([f"*{groups}*"] if groups else [])])


def plain(annotation):
    return re.sub(r"\b[a-z]+\.(?=[A-Z])", "", str(annotation))


def signature(function):
    own = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for name, p in own.parameters.items() if name != "self"]
    return f"{function.__name__}{inspect.Signature(bare)}".replace("/, ", "")


def call(function):
    returned = plain(function.__annotations__.get("return", "None"))
    arrow = "" if returned == "None" else f" -> {returned}"
    return f"- `{signature(function)}{arrow}` {summary(function)}".rstrip()


def members(kind):
    for name, member in vars(kind).items():
        if name.startswith("_") or name == "notes":  # the head of the page explains `notes`
            continue
        if isinstance(member, results.Field):
            hint = kind.__annotations__[name].removeprefix("Field[")[:-1]
            yield f"- `{name}: {plain(hint)}` {summary(member)}"
        elif isinstance(member, property):
            hint = member.fget.__annotations__["return"]
            yield f"- `{name}: {plain(hint)}` {summary(member)}".rstrip()
        elif inspect.isfunction(member):
            yield call(member)


def names(fields):
    return f"`{', '.join(fields)}`"


def fields(record):
    """Of a named tuple, with those that it computes."""
    computed = [name for name, member in vars(record).items() if isinstance(member, property)]
    return names([*record._fields, *(name for name in computed if not name.startswith("_"))])


def reference():
    exported = [getattr(symcount, name) for name in symcount.__all__]
    functions = [one for one in exported if inspect.isfunction(one) and one is not symcount.rule]
    answers = [
        one
        for one in vars(results).values()
        if inspect.isclass(one) and issubclass(one, results.Answer)
    ]
    parts = [HEAD, "## Functions\n", *map(call, functions)]
    for kind in (symcount.Model, *answers):
        if listed := list(members(kind)):
            parts += [f"\n## {kind.__name__}\n", *listed]

    mentioned = set(re.findall(r"\w+", " ".join(parts)))
    records = {
        name: one
        for module in (results, ledger, planning, runtime)
        for name, one in vars(module).items()
        if name in mentioned and hasattr(one, "_fields")
        if module is results or name not in vars(results)
    }
    parts += ["\n## Records\n", *(f"- {name}: {fields(records[name])}" for name in sorted(records))]
    parts.append("\n## Options\n")
    for name, group in vars(options).items():
        if name.endswith("Options"):
            parts.append(f"- {name.removesuffix('Options')}: {names(options.options_of(group))}")
    return "\n".join(parts) + "\n"
