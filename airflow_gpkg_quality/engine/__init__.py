"""Order the rules, scan the rows once, and judge the totals."""
