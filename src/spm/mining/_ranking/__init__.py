"""The searches behind `rank_patterns`. docs/architecture-expression.md explains them."""
