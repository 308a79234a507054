"""The Claude Managed Agents API. Its agents, which every protocol runs, are in `server/agents`."""
