"""What a model is told of a link, a labelled edge or a node in time, and what is kept from it."""
