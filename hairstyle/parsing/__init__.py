"""Who is in a photo and which pixels are their hair."""
