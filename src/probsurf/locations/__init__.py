"""The data behind the door: distinct locations, their order, samples of them and totals over them."""
