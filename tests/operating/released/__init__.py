"""For each released version, a backup that it made and the state of GitHub at that moment."""
