"""What users declare: experts, tools, teams and the team file."""
