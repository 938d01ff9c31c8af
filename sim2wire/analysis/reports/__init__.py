"""`report`: explain a run's log in an HTML page."""
