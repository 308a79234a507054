"""The Claude Managed Agents API. Its names (agent, vault, resource) stay in this folder."""
