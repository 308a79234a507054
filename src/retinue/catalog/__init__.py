"""What outlives sessions: files, skills, memory stores and credentials."""
