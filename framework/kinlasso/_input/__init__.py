"""The edge: what users bring is checked and encoded here, once."""
