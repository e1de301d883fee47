"""Curves that only rise or only fall. Their posterior is far from normal, so it is sampled."""
