"""Jobs on several hosts, which are network namespaces of one machine."""
