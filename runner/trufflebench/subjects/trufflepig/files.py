"""Which files trufflepig indexes."""

from trufflebench.sources.walk import IndexRules

INDEXED = IndexRules(frozenset({".git", ".trufflepig", "node_modules", "target"}), 2 << 20)
