"""These modules count what was used: tokens, money, tools and skills."""
