"""From the files and objects people have to a chunked graph, and from results back to their IDs."""
