"""Runs a script on a commit, with the dependencies of the base branch."""
