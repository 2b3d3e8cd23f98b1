"""Observer studies: their lists and plans, the analysis, and its report."""
