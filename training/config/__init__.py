"""Recipes: their typed settings, and reading them from TOML."""
