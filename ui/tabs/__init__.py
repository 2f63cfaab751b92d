"""A file per tab. Handlers only translate between widgets and use cases."""
