"""From what users give to sorted, distinct locations with a table of counts."""
