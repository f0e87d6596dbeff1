"""The settings and shots that a wanted precision takes."""
