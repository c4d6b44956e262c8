"""The refinement network, which chooses among candidate disparities and gives the confidence."""
