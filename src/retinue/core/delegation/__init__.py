"""The six tools as decisions, one file for each verb."""
