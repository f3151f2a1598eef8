"""Tables, plots and the report. All of it derives from a Results alone."""
