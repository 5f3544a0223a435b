"""What each kind of task does. A task ends by calling `reconcile`."""
