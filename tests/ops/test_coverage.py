import re
from pathlib import Path

import onnx

from symcount.ops import registered
from symcount.ops.coverage import coverage

PAGE = (Path(__file__).parents[2] / "docs" / "operators.md").read_text(encoding="utf-8")
NEWEST_CHECKED = 29  # a later onnx may bring operators that have no rule yet


def test_the_list_has_every_rule_and_the_page_every_domain():
    listed = coverage()
    assert {op for domain, op in registered() if domain == ""} <= set(re.findall(r"\w+", listed))
    assert all(f"`{domain}`" in PAGE for domain in re.findall(r"^(\S+) \(", listed, re.MULTILINE))


def test_every_standard_operator_has_a_rule_or_is_listed_without_one():
    without = PAGE.partition("## Without a rule")[2].partition("\n## ")[0]
    schemas = (s for s in onnx.defs.get_all_schemas() if s.since_version <= NEWEST_CHECKED)
    missing = {s.name for s in schemas if (s.domain, s.name) not in set(registered())}
    assert missing <= set(re.findall(r"\w+", without))
