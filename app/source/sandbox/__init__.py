"""Running untrusted code: the scripts of templates, and proofs."""
