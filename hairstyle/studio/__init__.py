"""The try-on page and its HTTP API: a thin layer over `Stylist`."""
