"""Installs and packages the last commit from a clone, which is then deleted."""
