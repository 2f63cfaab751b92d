"""Datasets of images in Parquet files, laid out as on the Hugging Face Hub."""
