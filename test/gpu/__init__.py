"""The bundle that tests and measures spcc on a GPU node."""
