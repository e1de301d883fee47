"""A model's results, written as tables, grids and rasters."""
