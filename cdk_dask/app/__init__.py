"""`serve`: a local web app in which a person answers questions about a run, browses it and checks it."""
