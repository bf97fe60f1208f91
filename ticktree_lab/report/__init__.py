"""All wording, tables and pages: for the terminal, for notebooks and for the HTML report."""
