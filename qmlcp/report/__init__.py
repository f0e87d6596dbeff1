"""Terminal tables, plots and HTML pages, all drawn from a result's JSON document."""
