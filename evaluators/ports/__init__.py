"""What the two unofficial ports share: they build native code, and it must not be the original in disguise."""
