"""MCP, served. Each agent is a tool, a call is a turn, and a ticket is an elicitation."""
