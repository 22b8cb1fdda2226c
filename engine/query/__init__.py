"""These modules run typed queries over the seven resources."""
