"""Face generators behind one protocol, and the probes that approximate their rendering."""
