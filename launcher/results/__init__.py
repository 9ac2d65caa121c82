"""The morning after: history, the report and notifications."""
