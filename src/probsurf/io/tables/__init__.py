"""Tables as people save them, read and written."""
