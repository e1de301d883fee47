"""The calibrated model: a log odds that is a sum of Gaussian terms, and a likelihood for the counts."""
