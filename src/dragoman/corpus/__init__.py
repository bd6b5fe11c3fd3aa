"""Downloads, filters and splits the user's files into train, valid and test pairs."""
