"""One page that describes a fit."""
