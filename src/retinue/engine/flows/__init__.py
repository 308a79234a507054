"""Running a flow's function against its log."""
