"""What outlives sessions: files, skills, memory stores, credentials, stored experts and keys."""
