"""The label store: what a person painted, kept so that nothing of it is ever lost."""
