"""Images from linear measurements."""
