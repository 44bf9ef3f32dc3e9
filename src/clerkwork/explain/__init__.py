"""Why a model answered as it did: replay its recorded call with pieces of the prompt left out."""
