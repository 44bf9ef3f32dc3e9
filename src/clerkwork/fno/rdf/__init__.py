"""Read and write descriptions as RDF."""
