"""Running git: the cache of repositories, their objects, and commits made from local work."""
