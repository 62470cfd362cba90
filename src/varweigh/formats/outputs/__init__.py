"""Writers of the ranked table and codecs of the result document."""
