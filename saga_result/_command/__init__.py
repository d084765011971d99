"""The command that an operator finds and settles stuck sagas with."""
