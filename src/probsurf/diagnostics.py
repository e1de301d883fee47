"""Cross-validated checks of any estimator."""

from probsurf.checking.diagnostics import Check, Comparison, check_model, compare, cross_validate

__all__ = ["Check", "Comparison", "check_model", "compare", "cross_validate"]
