"""Kinds of file, and the text that each is shown as: encodings, notebooks, lock files, generated code."""
