"""What is stored, as typed records: where the database meets the models and mathematics."""
