"""What images are seen to show: encoders, labellers and object detectors."""
