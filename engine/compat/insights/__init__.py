"""These modules answer the requests of Threadshare Insights: queries, evidence, recipes and reports."""
