"""The changes to a model's terms that are worth trying. The search tries them, and keeps those with more evidence."""
