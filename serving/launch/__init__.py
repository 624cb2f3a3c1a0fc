"""Starting the servers, and building a Bento."""
