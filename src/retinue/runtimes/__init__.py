"""What produces an expert's messages: a model, or an outside harness."""
