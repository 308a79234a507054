"""What a model does with its inputs: the seven workspace tools, memory and skills."""
