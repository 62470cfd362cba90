"""One reader or writer for each file format, independent of sources and inputs."""
