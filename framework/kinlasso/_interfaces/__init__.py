"""The penalised problem, an interface for each kind of plugin, and the registry of plugins."""
