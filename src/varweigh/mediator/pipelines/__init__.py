"""The stages of each mediator call, from the loaded inputs to its result."""
