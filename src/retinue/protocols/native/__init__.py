"""`/v1/retinue`: what only Retinue has, in the library's own words and types."""
