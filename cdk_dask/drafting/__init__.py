"""A first concept list for a collection, from its keywords and its pixels."""
