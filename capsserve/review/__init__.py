"""What a person checks of a result, in a report or on the server's page, and their corrections."""

SCRIPTS = "values.js", "checking.js", "corrected-table.js", "review.js"  # In assets/. Each needs those before it.
