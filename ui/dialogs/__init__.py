"""What opens over a screen: images, forms and confirmations."""
