"""How well predictions hold on rows that their model never saw."""
