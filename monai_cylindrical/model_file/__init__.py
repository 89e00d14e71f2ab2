"""What a model file holds, how it is stored, and where the shipped ones are."""
