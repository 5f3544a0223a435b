"""What differs between two commits, cut into hunks."""
