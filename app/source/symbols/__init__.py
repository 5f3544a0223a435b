"""What a file defines, where a name is used, and whether a file parses."""
