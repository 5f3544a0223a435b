"""What agents are given: their context, tools and prompts."""
