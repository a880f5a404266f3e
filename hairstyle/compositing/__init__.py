"""Taking the old hair out of a photo and laying the new hair on it."""
