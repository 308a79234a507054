"""What outlives sessions: files, skills, memory stores, credentials, schedules and their like."""
