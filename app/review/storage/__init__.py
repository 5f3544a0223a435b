"""What a review stores, with its SQL."""
