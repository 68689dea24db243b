"""A module that no `import` statement names."""

NAME = "plugin"
