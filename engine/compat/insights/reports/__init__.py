"""These modules run the six reports that predate `insights query`. Their fields, order and counts are frozen."""
