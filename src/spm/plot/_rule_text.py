"""Formats a rule for display: `(UBE2C)(CRY2)` becomes `UBE2C < CRY2`."""

import json
import re
from collections.abc import Callable, Sequence

_ITEM = re.compile(r'"(?:[^"\\]|\\.)*"|[^\s()"]+')
_ITEMSET = re.compile(rf"\(((?:{_ITEM.pattern}| )++)\)")
_MAX_RULE_LENGTH = 80  # characters

type Itemsets = Sequence[Sequence[str]]


def parse_rule(text: str, rename_gene: Callable[[str], str] = str) -> Itemsets:
    """Split the text of a rule, as in `model.rules()`, into itemsets of gene names."""
    return [
        [
            rename_gene(json.loads(item) if item.startswith('"') else item)
            for item in _ITEM.findall(itemset)
        ]
        for itemset in _ITEMSET.findall(text)
    ]


def format_rule(rule: str | Itemsets) -> str:
    """Join the itemsets with `<`. The middle itemsets of a very long rule are elided.

    >>> format_rule('(UBE2C)(CRY2 "a b")')
    'UBE2C < {CRY2, a b}'
    """
    itemsets = parse_rule(rule) if isinstance(rule, str) else rule
    terms = [genes[0] if len(genes) == 1 else f"{{{', '.join(genes)}}}" for genes in itemsets]
    text = " < ".join(terms)
    end_count = (len(terms) - 1) // 2
    while len(text) > _MAX_RULE_LENGTH and end_count > 0:
        text = " < ".join([*terms[:end_count], "\u2026", *terms[-end_count:]])
        end_count -= 1
    return text
