"""What a model does with its inputs: the workspace tools, memory and skills."""
