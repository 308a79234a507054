"""Deployments: an agent with all that its sessions need, started on a schedule or by hand."""
