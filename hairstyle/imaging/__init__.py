"""Image input and output, geometry, morphology, colour and strand orientation."""
