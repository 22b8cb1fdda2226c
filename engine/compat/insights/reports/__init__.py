"""The six report commands that predate `insights query`. Their fields, order and counted sets are frozen."""
