"""Working with a prediction by hand: correcting it by clicks and scribbles, and finding what is worth labelling."""
