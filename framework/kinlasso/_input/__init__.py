"""The input layer validates and encodes what users pass, once, so that inner code can trust it."""
